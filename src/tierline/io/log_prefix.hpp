#pragma once

#include <string>
#include <string_view>

namespace tierline {

/// What launchers and log collectors put before each line: "0: " (srun), "[1,0]<stdout>:" (mpirun),
/// "[rank0]: " (torchrun), "(Worker pid=7) ", "api-1  | " (Compose), a date with a time, a level. Any number
/// of them, each with one space after it.
std::string_view without_log_prefix(std::string_view line);

/// Takes off only as many as every line has, since the line "[memory]" of a TOML file is like one too.
std::string without_shared_prefixes(std::string text);

}  // namespace tierline
