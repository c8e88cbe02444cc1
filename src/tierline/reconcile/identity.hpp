#pragma once

#include "tierline/profile/recording.hpp"
#include "tierline/study/deployment.hpp"

/// Whether a file is about the model and the device that the user named.
namespace tierline {

/// Throws InputError that names both. `on_cpu` is what the file says, if it does.
void require_same_device(const DeviceHints& hints, std::optional<bool> on_cpu, const Machine& machine);

Count parameters_of(const Deployment& deployment);

Bytes whole_weights(const Deployment& deployment);

/// A GGUF file may hold a tied head twice, and prediction layers too.
bool has_parameters(const Deployment& deployment, Count parameters);

/// By a preset of that name, or else by a size in it such as "8B". Nothing if the name does not tell.
std::optional<bool> is_named_so(const Deployment& deployment, const std::string& name);

[[noreturn]] void refuse_other_model(const std::string& found, const Deployment& deployment);

}  // namespace tierline
