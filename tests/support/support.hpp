#pragma once

#include <filesystem>
#include <functional>
#include <random>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tierline/core/error.hpp"
#include "tierline/core/integer.hpp"

namespace tierline::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// The message of the InputError that `action` throws, or "accepted".
std::string refusal(const std::function<void()>& action);
#define REFUSAL(expression) ::tierline::test::refusal([&] { static_cast<void>(expression); })

/// `text` with the first `from` replaced; fails the test if there is none.
std::string replaced(std::string text, const std::string& from, const std::string& to);

/// A fresh working directory for as long as it lives.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

 private:
  std::filesystem::path m_previous;
  std::filesystem::path m_folder;
};

void write_file(const std::filesystem::path& path, const std::string& bytes);
std::string read_file(const std::filesystem::path& path);

/// Seeded, and the same with every standard library.
class Random {
 public:
  explicit Random(unsigned seed) : m_engine(seed) {}

  Count between(Count least, Count most) {
    return least + static_cast<Count>(m_engine() % (most - least + 1));
  }
  bool coin() { return between(0, 1) == 1; }
  /// From 1 to 2^bits, with small values as likely as large ones.
  Count scale(int bits) { return between(1, Count{1} << between(0, bits)); }

  template <class Items>
  const auto& pick(const Items& items) {
    return items[between(0, std::ssize(items) - 1)];
  }

 private:
  std::mt19937_64 m_engine;
};

}  // namespace tierline::test
