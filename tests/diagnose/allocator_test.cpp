#include "support/profiles.hpp"
#include "tierline/diagnose/caching_allocator.hpp"

namespace tierline::test {
namespace {

constexpr Count one_mib = Count{1} << 20U;

TEST(CachingAllocator, RoundsRequestsAndSegments) {
  for (const auto& [request, allocated, reserved] :
       std::to_array<std::array<Count, 3>>({{1, 512, 2'097'152},
                                            {one_mib, 1'048'576, 2'097'152},
                                            {one_mib + 1, 1'049'088, 20'971'520},
                                            {10 * one_mib, 10'485'760, 10'485'760},
                                            {11 * one_mib, 12'582'912, 12'582'912}})) {
    CachingAllocator allocator({});
    allocator.allocate({}, {request});
    EXPECT_EQ(allocator.allocated().value, allocated);
    EXPECT_EQ(allocator.reserved().value, reserved);
  }
}

TEST(CachingAllocator, ASmallBlockPinsALargeSegmentUnlessThatMayNotBeSplit) {
  const auto pinned_mib = [](const CachingAllocator::Settings& settings, Count stream = 0) {
    CachingAllocator allocator(settings);
    allocator.free(allocator.allocate({}, {400 * one_mib}));
    allocator.allocate({stream}, {30 * one_mib});
    return allocator.pinned().value / one_mib;
  };
  EXPECT_EQ(pinned_mib({}), 400);
  EXPECT_EQ(pinned_mib({}, 1), 30);
  EXPECT_EQ(pinned_mib({Bytes{128 * one_mib}}), 30);
  EXPECT_EQ(pinned_mib({.is_expandable = true}), 40);
}

TEST(CachingAllocator, GivesEverythingBackInTheEnd) {
  Random random(43);
  for (const bool is_expandable : {false, true}) {
    CachingAllocator allocator({.is_expandable = is_expandable});
    std::vector<CachingAllocator::Place> live;
    for (int step = 0; step < 600 || !live.empty(); ++step) {
      if (step < 600 && (live.empty() || random.between(0, 2) > 0)) {
        live.push_back(allocator.allocate({random.between(0, 1)}, {random.scale(27)}));
      } else {
        std::swap(live[random.between(0, std::ssize(live) - 1)], live.back());
        allocator.free(live.back());
        live.pop_back();
      }
      if (step % 100 == 0) allocator.empty_cache();
      ASSERT_TRUE(allocator.allocated() <= allocator.pinned() && allocator.pinned() <= allocator.reserved());
    }
    EXPECT_EQ(allocator.pinned().value, 0);
  }
}

/// Protocol 4, without a memo.
// NOLINTNEXTLINE(misc-no-recursion): JSON nests.
std::string pickled_value(const Json& value) {
  const auto little_endian = [](Count number, int bytes) {
    std::string text;
    for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
    return text;
  };
  if (value.is_number()) return "\x8A\x08" + little_endian(value, 8);
  if (value.is_string())
    return "X" + little_endian(std::ssize(value.get<std::string>()), 4) + value.get<std::string>();
  std::string text = value.is_array() ? "](" : "}(";
  for (const auto& [key, element] : value.items())
    text += (value.is_array() ? "" : pickled_value(key)) + pickled_value(element);
  return text + (value.is_array() ? "e" : "u");
}
std::string pickled(const Json& value) { return "\x80\x04" + pickled_value(value) + "."; }

/// Sizes and addresses are in MiB. A negative size is a free block.
Json segment_record(Count address, const std::vector<Count>& sizes) {
  Json blocks = Json::array();
  Count total = 0;
  for (const Count size : sizes) {
    blocks.push_back(
        {{"size", std::abs(size) * one_mib}, {"state", size > 0 ? "active_allocated" : "inactive"}});
    total += std::abs(size) * one_mib;
  }
  return {
      {"address", address * one_mib}, {"total_size", total}, {"segment_type", "large"}, {"blocks", blocks}};
}

Json event_record(const char* action, Count address, Count size, const char* function = "forward") {
  return {{"action", action},
          {"addr", address * one_mib},
          {"size", size * one_mib},
          {"frames",
           {{{"filename", "/home/ada/site-packages/torch/nn/linear.py"}, {"name", "inner"}, {"line", 1}},
            {{"filename", "/home/ada/model.py"}, {"name", function}, {"line", 7}}}}};
}

/// A large tensor comes and goes. A small one lands in its segment, so the next large one needs another.
Json pinning_run() {
  return {{"segments", {segment_record(1000, {30, -370}), segment_record(2000, {-400})}},
          {"device_traces",
           Json::array({{event_record("segment_alloc", 1000, 400), event_record("alloc", 1000, 400),
                         event_record("free_requested", 1000, 400), event_record("free_completed", 1000, 400),
                         event_record("alloc", 1000, 30, "cache"), event_record("segment_alloc", 2000, 400),
                         event_record("alloc", 2000, 400), event_record("free_completed", 2000, 400)}})}};
}

double mib_at(const Json& answer, const std::string& path) { return number_at(answer, path) / one_mib; }

TEST(MemorySnapshot, TellsWhatIsReusableFromWhatIsFragmentedAndReplaysIt) {
  const Json answer = inspected(pickled(pinning_run()));
  for (const auto& [field, mib] :
       {std::pair("reserved", 800), std::pair("allocated", 30), std::pair("reusable", 400),
        std::pair("fragmented", 370), std::pair("largest_free_block", 400), std::pair("peak_allocated", 430)})
    EXPECT_EQ(mib_at(answer, fmt::format("/summary/{}_bytes", field)), mib) << field;
  EXPECT_EQ(answer["holders"][0]["place"], "model.py:7 forward");
  EXPECT_EQ(mib_at(answer, "/holders/0/peak_bytes"), 400);
  EXPECT_THAT(answer.dump(), Not(HasSubstr("ada")));
  std::vector<double> needed;
  for (const Json& outcome : answer["replay"]) needed.push_back(mib_at(outcome, "/peak_needed_bytes"));
  // Expandable segments map 20 MiB at a time. A limit of 512 MiB protects no block of 400.
  EXPECT_THAT(needed, ElementsAre(800, 440, 430, 800, 800));
  EXPECT_EQ(mib_at(answer, "/replay/4/final_reserved_bytes"), 400);
  EXPECT_THAT(finding_of(answer, "fragmentation")["remedy"].get<std::string>(),
              HasSubstr("max_split_size_mb:128"));
}

TEST(MemorySnapshot, OffersNoGainUnlessTheReplayEndsAsTheSnapshotDoes) {
  Json run = pinning_run();
  run["device_traces"][0][6]["size"] = 300 * one_mib;
  const Json answer = inspected(pickled(run));
  EXPECT_THAT(answer["replay"], testing::IsEmpty());
  EXPECT_THAT(finding_of(answer, "fragmentation")["gain"].get<std::string>(),
              HasSubstr("the model ends with 419,430,400"));
}

TEST(MemorySnapshot, SaysWhyAnAllocationFailed) {
  Json run = pinning_run();
  run["segments"].erase(1);
  Json& events = run["device_traces"][0];
  events.erase(events.begin() + 5, events.end());
  events.push_back(event_record("oom", 0, 400, "attend"));
  events.back()["device_free"] = 100 * one_mib;
  const Json answer = inspected(pickled(run));
  EXPECT_EQ(answer["limit"], "capacity");
  EXPECT_THAT(answer["verdict"].get<std::string>(), HasSubstr("model.py:7 attend"));
  EXPECT_EQ(answer["findings"][0]["summary"], "The room is there, but in pieces");
}

TEST(MemorySnapshot, ThePickleReaderRunsNothingAndTrustsNothing) {
  using namespace std::string_literals;
  // Import a name, by text and from the stack; call it; set an object's state.
  for (const std::string& code : {"cbuiltins\nprint\n"s, "NN\x93"s, "N)R"s, "NNb"s})
    EXPECT_THAT(inspect_error("\x80\x04" + code + "."), HasSubstr("tierline runs nothing"));
  const std::string whole = pickled(pinning_run());
  EXPECT_THAT(inspect_error(whole.substr(0, whole.size() / 2)), HasSubstr("cut off"));
  for (const std::string& code : {"e"s, "h\x05"s, "Na"s, "}Ns"s, "NN"s, "r\xFF\xFF\xFF\x7F"s})
    EXPECT_THAT(inspect_error("\x80\x04" + code + "."), HasSubstr("damaged")) << code;
  EXPECT_THAT(inspect_error("\x80\x04" + std::string(300, ']') + std::string(299, 'a') + "."),
              HasSubstr("256 levels"));
  EXPECT_THAT(inspect_error(pickled({{"weights", 1}})), HasSubstr("no segments"));

  // A thousand references to one segment, which has a thousand to one block.
  std::string references;
  for (int i = 0; i < 999; ++i) references += "h\x00"s;
  const std::string block = pickled_value({{"size", 1}, {"state", "inactive"}}) + "q\x00"s;
  const std::string segment = "}(" + pickled_value("address") + pickled_value(0) +
                              pickled_value("total_size") + pickled_value(1000) + pickled_value("blocks") +
                              "](" + block + references + "euq\x00"s;
  EXPECT_THAT(inspect_error("\x80\x04](" + segment + references + "e."), HasSubstr("repeats its own parts"));

  Random random(5);
  for (int trial = 0; trial < 150; ++trial) {
    std::string damaged = whole;
    damaged[random.between(2, std::ssize(whole) - 1)] = static_cast<char>(random.between(0, 255));
    const Scratch scratch;
    write_file("snapshot", damaged);
    EXPECT_THAT(ask("inspect snapshot").code, testing::AnyOf(0, 2));
  }
}

TEST(OutOfMemory, EachWordingGivesItsFiguresAndItsCause) {
  const Json gap = inspected(
      "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 10.00 GiB total capacity; 7000000000 bytes "
      "already allocated; 0 bytes free; 10000000000 bytes reserved in total by PyTorch)");
  EXPECT_EQ(gap["summary"]["unallocated_bytes"], 3e9);
  EXPECT_DOUBLE_EQ(number_at(gap, "/summary/unallocated_share"), 0.3);
  EXPECT_THAT(finding_of(gap, "fragmentation")["remedy"].get<std::string>(),
              HasSubstr("empty_cache() will not help"));

  const Json full = inspected(
      "CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 8.00 GiB total capacity; 7.00 GiB already "
      "allocated; 256.00 MiB free; 256.00 MiB cached)");
  EXPECT_EQ(mib_at(full, "/summary/reserved_bytes"), 7424);
  EXPECT_THAT(kinds_found(full), ElementsAre("out-of-capacity"));
  EXPECT_EQ(mib_at(full, "/findings/0/bytes_at_stake"), 512);

  const Json shared = inspected(
      "step 9 on lovelace\n\x1B[31mHIP out of memory. Tried to allocate 1.00 GiB. GPU 1 has a total capacty "
      "of 80.00\n"
      "GiB of which 0 bytes is free. Process 41 has 60.00 GiB memory in use. Process 42 has 20.00 GiB memory "
      "in\n"
      "use. Of the allocated memory 19.00 GiB is allocated by PyTorch, and 0 bytes is reserved by PyTorch "
      "but unallocated.");
  EXPECT_THAT(kinds_found(shared), ElementsAre("outside-allocator", "out-of-capacity"));
  EXPECT_THAT(shared["findings"][0]["evidence"].get<std::string>(),
              HasSubstr("1.00 GiB in this process, and 60.0 GiB elsewhere"));
}

TEST(MemorySnapshot, AGraphsPoolIsNotReusable) {
  Json segment = segment_record(1000, {-400});
  segment["segment_pool_id"] = {0, 1};
  const Json answer = inspected(pickled({{"segments", {segment}}}));
  EXPECT_EQ(mib_at(answer, "/summary/reusable_bytes"), 0);
  EXPECT_EQ(mib_at(answer, "/summary/private_pool_bytes"), 400);
}

TEST(OutOfMemory, IsReadHoweverItIsWrappedAndAFullDeviceIsNotFragmented) {
  const std::string message =
      "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of 79.15 GiB of which "
      "5.00 MiB is free. Of the allocated memory 78.50 GiB is allocated by PyTorch, and 30.00 MiB is "
      "reserved by PyTorch but unallocated.";
  const Json whole = inspected(message);
  EXPECT_THAT(kinds_found(whole), ElementsAre("out-of-capacity"));
  for (std::size_t width = 30; width < 130; width += 3) {
    std::string wrapped;
    for (std::size_t start = 0; start < message.size(); start += width)
      wrapped += message.substr(start, width) + "\n";
    EXPECT_EQ(inspected(wrapped), whole) << width;
  }
  EXPECT_THAT(inspected("ptxas info : Function properties for k\n" + message)["warnings"].dump(),
              HasSubstr("--as out-of-memory"));
}

}  // namespace
}  // namespace tierline::test
