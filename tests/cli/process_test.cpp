// The program as a process: under caps on memory and time, and with nowhere to write.
#include <fmt/core.h>
#include <sys/wait.h>

#include "support/command_line.hpp"
#include "support/gguf_file.hpp"
#include "support/support.hpp"
#include "tierline/core/text.hpp"

namespace tierline::test {
namespace {

/// A line for bash, in which "tierline" is the program that was built.
Reply in_shell(const std::string& line) {
  const std::string script = fmt::format("PATH={}:$PATH; {}", shell_word(TIERLINE_BINARY_DIR), line);
  const int status =
      std::system(fmt::format("bash -o pipefail -c {} >.out 2>.err", shell_word(script)).c_str());
  return {WEXITSTATUS(status), read_file(".out"), read_file(".err")};
}

std::string repeated(std::string_view text, Count times) {
  std::string result;
  for (Count i = 0; i < times; ++i) result += text;
  return result;
}

class Capped : public testing::Test {
 protected:
  /// Within 512 MiB of address space and a minute of the processor.
  static void expect_refusal(const std::string& command, const std::string& cause) {
    const Reply reply = in_shell("ulimit -v 524288 -t 60; tierline " + command);
    EXPECT_EQ(reply.code, 2) << command;
    EXPECT_THAT(reply.err, HasSubstr(cause)) << command;
  }

 private:
  Scratch m_scratch;
};

TEST_F(Capped, DeepNestingIsRefused) {
  const std::string lists = repeated("[", 1'000'000);
  write_file("config.json", R"({"a": )" + lists);
  write_file("trace.json", R"({"traceEvents": [{"ph": "X", "args": )" + lists);
  write_file("values.toml", "a = " + lists);
  write_file("tables.toml", "a = " + repeated("{a = ", 1'000'000));
  write_file("keys.toml", repeated("a.", 1'000'000) + "a = 1");
  write_file("snapshot", "\x80\x04N" + repeated("\x85", 1'000'000) + ".");
  for (const char* command : {"model config.json", "inspect trace.json", "devices values.toml",
                              "devices tables.toml", "devices keys.toml", "inspect snapshot"})
    expect_refusal(command, "256");
}

TEST_F(Capped, HeadersThatClaimTooMuchAreRefused) {
  using gguf::little_endian;
  const std::string huge = little_endian(Count{1} << 60U, 8);
  const std::string start = "GGUF" + little_endian(3, 4);
  const auto write_header = [](const char* path, const std::string& bytes) {
    write_file(path, bytes);
    std::filesystem::resize_file(path, Count{1} << 33U);
  };
  write_header("a.gguf", start + huge + little_endian(0, 8));
  expect_refusal("model a.gguf", "limit of 1,000,000");
  write_header("a.gguf",
               start + little_endian(0, 8) + little_endian(1, 8) + little_endian(Count{1} << 32U, 8));
  expect_refusal("model a.gguf", "limit of 256 MiB");
  std::filesystem::copy(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/config/quantized.json", "config.json");
  write_header("model.safetensors", huge);
  expect_refusal("model .", "limit of 256 MiB");
}

TEST_F(Capped, GzipBombsAreRefused) {
  ASSERT_EQ(
      in_shell(
          "head -c 16M /dev/zero | tr '\\0' ' ' | gzip >part; for i in {1..64}; do cat part; done >spaces.gz;"
          "head -c 16M /dev/zero | tr '\\0' '\\n' | gzip >part; for i in {1..64}; do cat part; done "
          ">lines.gz")
          .code,
      0);
  for (const char* command : {"model", "devices", "calibrate", "check"})
    expect_refusal(command + std::string(" spaces.gz"), "limit of 16 MiB");
  expect_refusal("inspect spaces.gz", "limit of 64 MiB");
  expect_refusal("inspect lines.gz", "limit of 500 times its size");
}

TEST_F(Capped, APickleOfSharedReferencesIsRefused) {
  // Each of 200 tuples holds the one before it twice: 2^200 leaves.
  std::string doubling = "\x80\x04N";
  for (int level = 0; level < 200; ++level)
    doubling += std::string("\x94h") + static_cast<char>(level) + "\x86";
  write_file("doubling", doubling + ".");
  expect_refusal("inspect doubling", "no sound");

  // 100,000 references to one segment, whose 100,000 blocks are one block.
  using namespace std::string_literals;
  const auto text = [](const std::string& word) { return "\x8C"s + static_cast<char>(word.size()) + word; };
  const std::string block = "}(" + text("size") + "K\0"s + text("state") + text("inactive") + "u\x94";
  const std::string segment = "}(" + text("address") + "K\0"s + text("total_size") + "K\0"s + text("blocks") +
                              "](" + block + repeated("h\0"s, 100'000) + "eu\x94";
  write_file("square", "\x80\x04](" + segment + repeated("h\1", 100'000) + "e.");
  expect_refusal("inspect square", "repeats its own parts");
}

TEST_F(Capped, CountsOverTheirLimitsAreRefused) {
  const std::string config = read_file(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/config/quantized.json");
  Json deep = Json::parse(config);
  deep["num_hidden_layers"] = 4097;
  write_file("deep.json", deep.dump());
  expect_refusal("model deep.json", "limit of 4,096");
  const std::string deployment = " llama-3.1-405b --device b200 ";
  expect_refusal("explain" + deployment + "--input 1073741825", "limit of 1,073,741,824");
  expect_refusal("explain" + deployment + "--input 99999999999999999999", "overflow");
  expect_refusal("explain" + deployment + "--batch 1m --input 1023m", "overflow");
  expect_refusal("explain" + deployment + "--dp 1048577", "limit of 1,048,576");
  expect_refusal("explain" + deployment + "--tp 8 --pp 8 --dp 1m", "limit of 1,048,576");
  expect_refusal("simulate" + deployment + "--rate 1 --requests 10000001", "limit of 10,000,000");
  expect_refusal("sweep" + deployment + "--batch 1..4000 --input 1..4000", "limit of 10,000,000");
}

TEST_F(Capped, RunningOutOfMemoryIsSaid) {
  write_file("lists", "\x80\x04" + repeated("]", 40'000'000));
  expect_refusal("inspect lists", "not enough memory");
}

TEST(Process, ReadsStandardInput) {
  const Scratch scratch;
  std::filesystem::copy(TIERLINE_SOURCE_DIR "/examples", ".");
  EXPECT_THAT(in_shell("gzip <epyc.toml | tierline devices -").out, HasSubstr("EPYC"));
  EXPECT_THAT(in_shell("gzip <llama-bench.md | tierline inspect -").out, HasSubstr("llama-bench"));
}

TEST(Process, AFullDiskIsAnErrorThatLeavesTheEarlierFile) {
  const Scratch scratch;
  EXPECT_THAT(in_shell("tierline devices >/dev/full; echo $? >&2").err,
              "error: cannot write to standard output; check that its disk has room\n2\n");
  std::filesystem::create_directory("kept");
  write_file("kept/list.json", "earlier");
  const Reply reply = in_shell("ulimit -f 1; tierline devices --out kept/list.json");
  EXPECT_EQ(reply.code, 2);
  EXPECT_THAT(reply.err, HasSubstr("kept/list.json: cannot write it"));
  EXPECT_EQ(in_shell("ls -A kept; cat kept/*").out, "list.json\nearlier");
}

TEST(Process, AClosedPipeEndsItQuietly) {
  const Scratch scratch;
  const Reply reply = in_shell("exec 3> >(true); wait $!; tierline devices >&3");
  EXPECT_EQ(reply.code, 0);
  EXPECT_EQ(reply.err, "");
}

TEST(Process, CtrlCLeavesTheEarlierFile) {
  const Scratch scratch;
  std::filesystem::create_directory("kept");
  write_file("kept/report.json", "earlier");
  // Opening the pipe's other end waits until the program has started to read it.
  const Reply reply = in_shell(
      "mkfifo pipe; set -m; tierline inspect pipe --out kept/report.json & "
      "exec 3>pipe; kill -INT $!; wait $!; echo $?; ls -A kept; cat kept/*");
  EXPECT_EQ(reply.out, "130\nreport.json\nearlier");
}

}  // namespace
}  // namespace tierline::test
