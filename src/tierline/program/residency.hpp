#pragma once

#include "tierline/program/program.hpp"

namespace tierline {

// What a device holds, from the lifetimes of the same tensors that make the traffic.

/// Of `tensor` in every repeat of its block, on the device and the host together, when `step` ends.
Bytes size_of_copies(const Program& program, const Tensor& tensor, const Step& step = {});

/// The part of `size`, which is some of `tensor`, that is kept on the device.
Bytes on_device(const Tensor& tensor, Bytes size);

/// Every copy of the tensors with `role`, when `step` ends. For weights and caches.
Bytes resident_bytes(const Program& program, Role role, const Step& step = {});

/// The weights and caches that the host keeps for this device.
Bytes host_bytes(const Program& program, const Step& step = {});

/// Of the language model on the device, with its routed experts and what is `unlisted`.
Bytes weight_bytes(const Program& program);

/// The most that inputs, results and transient tensors take at any one time during `step`.
Bytes peak_activation_bytes(const Program& program, const Step& step);

/// What the cache grows by for each token, until a window is full.
Bytes kv_bytes_per_token(const Program& program, Role cache = Role::kv_cache);

/// Elements in the weights; a tied table counts once.
Count parameter_count(const Program& program);

/// Those that one token uses, with the whole embedding table.
Count active_parameter_count(const Program& program);

}  // namespace tierline
