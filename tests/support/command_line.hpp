#pragma once

#include <string>

#include "tierline/io/json.hpp"

namespace tierline::test {

struct Reply {
  int code = 0;
  std::string out;
  std::string err;
};

/// Runs what would follow "tierline " in a shell.
Reply ask(const std::string& line);
Json ask_json(const std::string& line);

/// The number at a `path` such as "/step/flops".
inline double number_at(const Json& answer, const std::string& path) {
  return answer.at(Json::json_pointer(path)).get<double>();
}

}  // namespace tierline::test
