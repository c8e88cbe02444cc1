#pragma once

#include <cstddef>

#include "tierline/core/integer.hpp"

/// The largest input that is answered. docs/commands.md lists these for users.
namespace tierline::limits {

inline constexpr int nesting = 256;
inline constexpr std::size_t file_bytes = std::size_t{16} << 20U;
inline constexpr Count layers = 4096;
inline constexpr Count tokens = Count{1} << 30U;  ///< in one sequence
inline constexpr Count sequences = Count{1} << 20U;
inline constexpr Count devices = Count{1} << 20U;
inline constexpr Count width = Count{1} << 30U;  ///< one dimension of a tensor

}  // namespace tierline::limits
