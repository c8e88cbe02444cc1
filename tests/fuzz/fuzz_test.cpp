#include "fuzz/targets.hpp"
#include "support/support.hpp"

namespace tierline::test {
namespace {

std::map<std::string, std::string> fuzz_inputs(const std::string& folder) {
  std::map<std::string, std::string> inputs;
  std::error_code absent;
  for (const auto& entry :
       std::filesystem::directory_iterator(TIERLINE_SOURCE_DIR "/tests/fuzz/" + folder, absent))
    inputs[entry.path().filename()] = read_file(entry.path());
  return inputs;
}

std::string mutated(std::string bytes, Random& random) {
  const std::array<std::string, 10> splinters{
      "0", "-1", "9223372036854775807", "1e308", "nan", "\"", "\n", "\x1B", "<script>", "\xFF\xFF\xFF\x7F"};
  for (Count edits = random.between(1, 3); edits > 0 && !bytes.empty(); --edits) {
    const auto place = [&] { return random.between(0, std::ssize(bytes) - 1); };
    const Count at = place();
    const Count length = random.scale(4);
    switch (random.between(0, 3)) {
      case 0: bytes[at] = static_cast<char>(random.between(0, 255)); break;
      case 1: bytes.replace(at, length - 1, random.pick(splinters)); break;
      case 2: bytes.insert(at, bytes.substr(place(), length * 4)); break;
      default: bytes.erase(at, random.coin() ? length : bytes.size());
    }
  }
  return bytes;
}

class Fuzz : public testing::TestWithParam<std::string> {
 protected:
  static bool run(const std::string& bytes) {
    return std::ranges::find(fuzz_targets(), GetParam(), &FuzzTarget::name)->run(bytes);
  }

 private:
  Scratch m_scratch;
};

TEST_P(Fuzz, SeedsAreAnsweredAndTheirMutantsAndOldFindingsDoNoHarm) {
  Random random(13);
  const auto seeds = fuzz_inputs("seeds/" + GetParam());
  ASSERT_FALSE(seeds.empty());
  for (const auto& [name, bytes] : seeds) {
    EXPECT_TRUE(run(bytes)) << name;
    for (std::size_t i = 0; i < 300 / seeds.size(); ++i) {
      const std::string mutant = mutated(bytes, random);
      EXPECT_NO_THROW(run(mutant)) << testing::PrintToString(mutant);
    }
  }
  for (const auto& [name, bytes] : fuzz_inputs("findings/" + GetParam())) EXPECT_NO_THROW(run(bytes)) << name;
}

std::vector<std::string> fuzz_target_names() {
  std::vector<std::string> names;
  for (const FuzzTarget& target : fuzz_targets()) names.push_back(target.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(EveryParser, Fuzz, testing::ValuesIn(fuzz_target_names()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace tierline::test
