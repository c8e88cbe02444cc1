// What the help and the manual show is run.
#include "support/command_line.hpp"
#include "support/support.hpp"
#include "tierline/cli/run.hpp"
#include "tierline/core/text.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline::test {
namespace {

std::string page(const std::filesystem::path& name) { return read_file(TIERLINE_SOURCE_DIR / name); }

std::vector<std::string> all_pages() {
  std::vector<std::string> names{"README.md"};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(TIERLINE_SOURCE_DIR "/docs")) {
    if (entry.path().extension() == ".md")
      names.push_back(entry.path().lexically_relative(TIERLINE_SOURCE_DIR));
  }
  std::ranges::sort(names);
  return names;
}

/// The text of each block of code in that language.
std::vector<std::string> blocks_of(const std::string& text, const std::string& language) {
  const std::string fence = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (std::size_t start = text.find(fence); start != std::string::npos; start = text.find(fence, start)) {
    start += fence.size();
    blocks.push_back(text.substr(start, text.find("```", start) - start));
  }
  return blocks;
}

/// Those that measure or serve take long, and have tests of their own.
bool is_quick(std::string_view command) {
  return !command.starts_with("probe") && !command.starts_with("ui") && !command.starts_with("bench");
}

class Docs : public testing::Test {
 protected:
  Docs() { std::filesystem::copy(TIERLINE_SOURCE_DIR "/examples", "examples"); }

 private:
  Scratch m_scratch;
};

TEST_F(Docs, EveryExampleInTheHelpRunsInEveryFormat) {
  for (const cli::Command& command : cli::all_commands()) {
    ASSERT_FALSE(command.examples.empty());
    const std::string help = ask(command.name + " --help").out;
    for (const std::string& example : command.examples) {
      EXPECT_THAT(help, HasSubstr("tierline " + example));
      if (!is_quick(example)) continue;
      const Reply reply = ask(example);
      EXPECT_EQ(reply.code, 0) << example << "\n" << reply.err;
      if (mentions(example, "--out ") || mentions(example, "--toml") || command.name == "completion")
        continue;
      for (const char* format : {"json", "csv", "markdown", "html"})
        EXPECT_EQ(ask(example + " --format " + format).code, 0) << example;
    }
  }
}

TEST_F(Docs, EveryCommandInThePagesRuns) {
  constexpr std::string_view program = "tierline ";
  int commands = 0;
  for (const std::string& name : all_pages()) {
    for (const std::string& block : blocks_of(page(name), "sh")) {
      for (const std::string_view line : split(block, '\n')) {
        if (!line.starts_with(program) || !is_quick(line.substr(program.size()))) continue;
        const Reply reply = ask(std::string(line.substr(program.size())));
        EXPECT_EQ(reply.code, 0) << name << ": " << line << "\n" << reply.err;
        ++commands;
      }
    }
  }
  EXPECT_GT(commands, 50);
}

TEST_F(Docs, EveryConsoleHoldsLinesOfRealOutputInOrder) {
  constexpr std::string_view prompt = "$ tierline ";
  int consoles = 0;
  for (const std::string& name : all_pages()) {
    for (const std::string& block : blocks_of(page(name), "console")) {
      const auto lines = split(block, '\n');
      ASSERT_THAT(block, testing::StartsWith(std::string(prompt))) << name;
      const std::string output = ask(std::string(lines.front().substr(prompt.size()))).out;
      std::size_t reached = 0;
      for (const std::string_view line : std::span(lines).subspan(1)) {
        if (line != "...") reached = output.find(line, reached);
        ASSERT_NE(reached, std::string::npos) << name << ": " << line << "\nis not in\n" << output;
      }
      ++consoles;
    }
  }
  EXPECT_GT(consoles, 5);
}

TEST_F(Docs, ThePicturesAreThoseOfTheReadmesResult) {
  const std::string console = blocks_of(page("README.md"), "console").front();
  const std::string line = replaced(std::string(split(console, '\n').front()), "$ tierline ", "");
  ASSERT_EQ(ask(line + " --plots plots").code, 0);
  for (const std::string name : {"hierarchy.svg", "roofline.svg"})
    EXPECT_TRUE(read_file("plots/" + name) == page("docs/pictures/" + name)) << "run `make pictures`";
}

TEST_F(Docs, EveryLinkLeadsToAFileAndAHeading) {
  const auto anchors_of = [](const std::string& text) {
    std::vector<std::string> anchors;
    for (const std::string_view line : split(text, '\n')) {
      if (!line.starts_with('#') || !mentions(line, "# ")) continue;
      std::string& anchor = anchors.emplace_back(lower_case(line.substr(line.find(' ') + 1)));
      std::ranges::replace(anchor, ' ', '-');
      std::erase_if(anchor, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; });
    }
    return anchors;
  };
  for (const std::filesystem::path name : all_pages()) {
    const std::string text = page(name);
    for (std::size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const std::string link = text.substr(at + 2, text.find(')', at) - at - 2);
      if (link.starts_with("http")) continue;
      const auto parts = split(link, '#');
      const std::filesystem::path target = parts[0].empty() ? name : name.parent_path() / parts[0];
      ASSERT_TRUE(std::filesystem::exists(TIERLINE_SOURCE_DIR / target)) << name << ": " << link;
      if (parts.size() == 1) continue;
      EXPECT_THAT(anchors_of(page(target)), testing::Contains(parts[1])) << name;
    }
  }
}

}  // namespace
}  // namespace tierline::test
