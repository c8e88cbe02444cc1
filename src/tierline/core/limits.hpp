#pragma once

#include "tierline/core/integer.hpp"

/// The largest input that is answered. docs/input.md lists these for users.
namespace tierline::limits {

inline constexpr int nesting = 256;
inline constexpr Count file_bytes = Count{16} << 20U;
inline constexpr Count header_bytes = Count{256} << 20U;  ///< of a GGUF or safetensors file
inline constexpr Count tensors = 1'000'000;
inline constexpr Count layers = 4096;
inline constexpr Count tokens = Count{1} << 30U;  ///< in one sequence
inline constexpr Count sequences = Count{1} << 20U;
inline constexpr Count requests = 10'000'000;  ///< in a simulation
inline constexpr Count sweep_points = 10'000'000;
inline constexpr Count line_bytes = Count{64} << 20U;  ///< of a trace
inline constexpr Count columns = Count{1} << 16U;      ///< of a trace
inline constexpr int titles = 20;                      ///< lines above the header of a table
inline constexpr Count snapshot_bytes = Count{4} << 30U;
/// How many times larger unpacking may make a file, once it is over twice line_bytes. Only a run of a few
/// repeated bytes packs more tightly.
inline constexpr Count expansion = 500;
inline constexpr Count devices = Count{1} << 20U;
inline constexpr Count width = Count{1} << 30U;  ///< one dimension of a tensor

}  // namespace tierline::limits
