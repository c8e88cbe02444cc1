// The traces of PyTorch's profiler.
#include <algorithm>
#include <charconv>
#include <span>
#include <tuple>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/cell_values.hpp"
#include "tierline/io/json_cursor.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

/// The last is far beyond any clock's, and leaves room to add two.
constexpr Nanoseconds latest_time = 4'000'000'000'000'000'000;

/// Traces count microseconds, whatever unit they ask to be shown in.
std::optional<Nanoseconds> nanoseconds_in(const JsonNode& node) {
  const std::string_view text = node.text;
  Nanoseconds whole = 0;
  const auto [point, error] = std::from_chars(text.begin(), text.end(), whole);
  const std::string_view fraction(point == text.end() ? point : point + 1, text.end());
  if (error == std::errc() && text[0] != '-' && whole < latest_time / 1000 &&
      (point == text.end() || *point == '.') && std::ranges::all_of(fraction, is_digit)) {
    for (std::size_t i = 0; i < 3; ++i) whole = (whole * 10) + (i < fraction.size() ? fraction[i] - '0' : 0);
    return whole;
  }
  const auto billionths = TableNumbers().read(text, false, 0);
  if (!billionths || *billionths < 0 || *billionths / 1'000'000 >= latest_time) return std::nullopt;
  return static_cast<Nanoseconds>(*billionths / 1'000'000);
}

Count size_in(const JsonNode& node) {
  return std::clamp<Count>(count_in(node).value_or(0), 0, Count{1} << 50U);
}

/// Zero for a list that is missing or absurd.
Count product_in(const JsonNode& list) {
  double product = list.size > 1 ? 1 : 0;
  for (const JsonNode& side : JsonChildren(list)) product *= static_cast<double>(size_in(side));
  return as_count(product).value_or(0);
}

std::vector<Count> sizes_in(const JsonNode& list) {
  std::vector<Count> sizes;
  for (const JsonNode& size : JsonChildren(list)) sizes.push_back(size_in(size));
  return sizes;
}

/// Gives the elements of a list in turn, and nulls after them.
class Elements {
 public:
  explicit Elements(const JsonNode& list)
      : m_next(JsonChildren(list).begin()), m_end(JsonChildren(list).end()) {}

  const JsonNode& next() {
    static constexpr JsonNode absent;
    if (m_next == m_end) return absent;
    const JsonNode& node = *m_next;
    ++m_next;
    return node;
  }

 private:
  JsonChildren::Iterator m_next;
  JsonChildren::Iterator m_end;
};

/// The lists of an operator's arguments that describe its inputs.
struct InputLists {
  const JsonNode& sizes;
  const JsonNode& strides;
  const JsonNode& types;
  const JsonNode& values;
};

/// Other values, such as those of strings, are never kept.
bool is_setting(std::string_view value) {
  return value == "True" || value == "False" || value.starts_with('[');
}

std::vector<TensorNote> notes_of(const InputLists& lists) {
  std::vector<TensorNote> notes;
  Elements all_strides(lists.strides);
  Elements types(lists.types);
  Elements values(lists.values);
  for (const JsonNode& sizes : JsonChildren(lists.sizes)) {
    const JsonNode& strides = all_strides.next();
    const std::string type(types.next().text);
    const std::string_view value = values.next().text;
    if (Elements(sizes).next().type != JsonNode::Type::list) {
      notes.push_back(
          {sizes_in(sizes), sizes_in(strides), type, std::string(is_setting(value) ? value : "")});
      continue;
    }
    Elements own_strides(strides);
    for (const JsonNode& own : JsonChildren(sizes))
      notes.push_back({sizes_in(own), sizes_in(own_strides.next()), type});
  }
  return notes;
}

/// A call into CUDA or HIP that gives the device work.
struct LaunchCall {
  Count correlation = 0;
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  std::uint32_t thread = 0;
};

/// The members of an event that matter, found in one pass.
struct TraceEvent {
  std::string_view phase;
  std::string_view category;
  std::string_view name;
  std::string_view process;
  std::string_view thread;
  JsonNode start;
  JsonNode duration;
  const JsonNode* arguments = nullptr;
};

TraceEvent event_in(const JsonNode& node) {
  TraceEvent event{.arguments = &node};
  for (const JsonNode& member : JsonChildren(node)) {
    const std::string_view key = member.key;
    if (key == "ph") event.phase = member.text;
    if (key == "ts") event.start = member;
    if (key == "cat") event.category = member.text;
    if (key == "pid") event.process = member.text;
    if (key == "tid") event.thread = member.text;
    if (key == "dur") event.duration = member;
    if (key == "name") event.name = member.text;
    if (key == "args") event.arguments = &member;
  }
  return event;
}

/// "2(900)", or "2(sq900sk1400...)" with the context.
StatedStep::Requests requests_in(std::string_view text) {
  const auto first_count = [](std::string_view rest) {
    return count_in(
        {.text = rest.substr(0, std::min<std::size_t>(rest.find_first_not_of("0123456789"), 12))});
  };
  const std::string_view inner = text_before(text_after(text, "("), ")");
  return {first_count(text).value_or(0),
          first_count(inner.substr(inner.starts_with("sq") ? 2 : 0)).value_or(0),
          first_count(text_after(inner, "sk"))};
}

class KinetoReader {
 public:
  explicit KinetoReader(LineReader& lines) : m_json(lines) {}

  DeviceTrace read(Warnings& warnings) && {
    try {
      read_document();
    } catch (const JsonCutOff&) {
      warnings.push_back(
          fmt::format("The trace is cut off after {}; what it holds is read. Kinds of event that "
                      "are written last may be missing altogether.",
                      count_of(m_events, "event")));
    }
    if (m_timeless > 0)
      warnings.push_back(
          fmt::format("Left out, for want of a sound time: {}.", count_of(m_timeless, "event")));
    if (m_damaged > 0)
      warnings.push_back(fmt::format("Left out, for being no valid JSON: {}.", count_of(m_damaged, "event")));
    if (m_has_legacy_times) {
      warnings.emplace_back(
          "The old autograd profiler's times for the GPU are no kernels', and are left out: this is the "
          "host's side alone. Trace with torch.profiler.");
    }
    nest_ops();
    link_launches();
    sort_activities(m_trace);
    std::ranges::sort(m_trace.waits_ended);
    std::ranges::sort(m_trace.stated_steps, {}, &StatedStep::start);
    return std::move(m_trace);
  }

 private:
  void read_document() {
    if (!m_json.enter('{')) {
      read_events();
      return;
    }
    while (m_json.has_more()) {
      const std::string key = m_json.key();
      if (key == "traceEvents") {
        read_events();
      } else if (key == "deviceProperties") {
        for (const JsonNode& device : JsonChildren(m_json.read())) add_device(device);
      } else if (key.ends_with("_runtime_version") || key.ends_with("_driver_version")) {
        m_trace.versions[key.substr(0, key.rfind('_'))] = m_json.read().text;
      } else if (key == "distributedInfo") {
        m_trace.rank = count_in(member_of(m_json.read(), "rank"));
      } else {
        m_json.skip();
      }
    }
  }

  /// Inlined whole, so that each comparison with a key is one of two words.
  [[gnu::flatten]] void read_events() {
    if (!m_json.enter('[')) {
      m_json.skip();
      return;
    }
    // Some releases leave backslashes unescaped, or values empty.
    for (; m_json.has_more(); ++m_events) {
      const JsonNode* event = m_json.read_unless_damaged("ph");
      if (event != nullptr) add_event(event_in(*event));
      m_damaged += event == nullptr ? 1 : 0;
    }
  }

  void add_device(const JsonNode& device) {
    const auto of = [&](const char* key) { return member_of(device, key); };
    const bool is_nvidia =
        count_in(of("warpSize")) == 32 && !mentions_any(of("name").text, {"AMD", "Radeon"});
    m_trace.devices[static_cast<std::uint32_t>(size_in(of("id")))] = {
        std::string(of("name").text),
        is_nvidia ? fmt::format("{}.{}", size_in(of("computeMajor")), size_in(of("computeMinor"))) : "",
        as_count(number_in(of("numSms"))), as_bytes(number_in(of("totalGlobalMem")))};
  }

  /// The categories changed their names in 2022. Before those, there were none.
  void add_event(const TraceEvent& event) {
    if (event.name == "[memory]") add_memory(*event.arguments);
    if (event.phase != "X") return;
    const std::string_view category = event.category;
    if (category == "python_function") return;
    if (category != "gpu_user_annotation" && event.name.starts_with("ProfilerStep#")) {
      ++m_trace.steps;
      return;
    }
    m_has_legacy_times |= event.process == "CUDA functions";
    const auto start = nanoseconds_in(event.start);
    const auto duration = nanoseconds_in(event.duration);
    if (!start || !duration) {
      ++m_timeless;
    } else if (category == "cpu_op" || category == "Operator" || event.process == "CPU functions") {
      m_trace.ops.push_back({*start, *start + *duration, operator_id(event.name), inputs_id(*event.arguments),
                             thread_id(event)});
    } else if (category == "user_annotation" && event.name.starts_with("execute_") &&
               mentions(event.name, "_generation_")) {
      m_trace.stated_steps.push_back({*start, requests_in(text_after(event.name, "_context_")),
                                      requests_in(text_after(event.name, "_generation_"))});
    } else if (category == "cuda_runtime" || category == "cuda_driver" || category == "Runtime") {
      add_call(event, *start, *start + *duration);
    } else if (category == "kernel" || category == "Kernel") {
      add_activity(event, {.start = *start, .end = *start + *duration});
    } else if (category == "gpu_memcpy" || category == "Memcpy" || category == "gpu_memset" ||
               category == "Memset") {
      add_activity(event, {.start = *start, .end = *start + *duration, .kind = kind_of_copy(event.name)});
    }
  }

  void add_memory(const JsonNode& arguments) {
    if (count_in(member_of(arguments, "Device Type")).value_or(0) == 0) return;
    for (const auto& [key, peak] : {std::pair("Total Allocated", &m_trace.peak_allocated),
                                    std::pair("Total Reserved", &m_trace.peak_reserved)}) {
      if (const Count bytes = size_in(member_of(arguments, key)); bytes > 0)
        *peak = std::max(peak->value_or(Bytes{}), Bytes{bytes});
    }
  }

  /// A compiled graph can be named for its file.
  std::uint32_t operator_id(std::string_view name) {
    if (name.find('/') == std::string_view::npos) return m_trace.names.id_of(name);
    m_key.clear();
    for (const std::string_view word : words_of(name))
      m_key.append(m_key.empty() ? "" : " ").append(word.starts_with('/') ? last_part_of(word) : word);
    return m_trace.names.id_of(m_key);
  }

  std::uint32_t thread_id(const TraceEvent& event) {
    m_key.assign(event.process).append(1, ' ').append(event.thread);
    return m_threads.id_of(m_key);
  }

  std::uint32_t inputs_id(const JsonNode& arguments) {
    const JsonNode* sizes = &member_of(arguments, "Input Dims");
    if (sizes->size == 1) sizes = &member_of(arguments, "Input dims");
    if (sizes->size == 1) return no_index;
    const InputLists lists{*sizes, member_of(arguments, "Input Strides"), member_of(arguments, "Input type"),
                           member_of(arguments, "Concrete Inputs")};
    m_key.clear();
    for (const JsonNode* list : {&lists.sizes, &lists.strides, &lists.types, &lists.values}) {
      for (const JsonNode& node : std::span(list, list->size)) {
        if (list != &lists.values || is_setting(node.text)) m_key += node.text;
        m_key += static_cast<char>(node.size);
      }
    }
    const std::uint32_t id = m_input_keys.id_of(m_key);
    if (id == m_trace.inputs.size()) m_trace.inputs.push_back(notes_of(lists));
    return id;
  }

  void add_call(const TraceEvent& event, Nanoseconds start, Nanoseconds end) {
    const std::string_view name = event.name;
    if (name.ends_with("Synchronize") || name == "cudaMemcpy" || name == "hipMemcpy" ||
        name == "hipMemcpyWithStream")
      m_trace.waits_ended.push_back(end);
    const auto correlation = count_in(member_of(*event.arguments, "correlation"));
    if (correlation && mentions_any(name, {"Launch", "Memcpy", "Memset"}))
      m_calls.push_back({*correlation, start, end, thread_id(event)});
  }

  /// Until launches are linked, `launched` holds the number that will link it.
  void add_activity(const TraceEvent& event, Activity activity) {
    LaunchShape shape;
    std::string_view stream = event.thread;
    activity.device = static_cast<std::uint32_t>(size_in({.text = event.process}));
    for (const JsonNode& member : JsonChildren(*event.arguments)) {
      const std::string_view key = member.key;
      if (key == "correlation") activity.launched = count_in(member).value_or(Activity::never);
      if (key == "device") activity.device = static_cast<std::uint32_t>(size_in(member));
      if (key == "stream") stream = member.text;
      if (key == "grid") shape.blocks = product_in(member);
      if (key == "block") shape.threads = product_in(member);
      if (key == "registers per thread") shape.registers = size_in(member);
      if (key == "shared memory") shape.shared = size_in(member);
      if (key == "bytes") shape.bytes = size_in(member);
    }
    activity.name = m_trace.names.id_of(event.name);
    activity.shape = shape_id(m_trace, shape);
    activity.stream = m_streams.id_of(stream);
    m_trace.activities.push_back(activity);
  }

  void nest_ops() {
    std::deque<HostOp>& ops = m_trace.ops;
    // Of two with the same times, the first in the file is taken for the outer.
    std::uint32_t order = 0;
    for (HostOp& op : ops) op.parent = order++;
    std::ranges::sort(ops, {},
                      [](const HostOp& op) { return std::tuple(op.thread, op.start, -op.end, op.parent); });
    std::vector<std::uint32_t> open;
    for (std::uint32_t i = 0; i < ops.size(); ++i) {
      HostOp& op = ops[i];
      while (!open.empty() && (ops[open.back()].thread != op.thread || ops[open.back()].end < op.end ||
                               ops[open.back()].end == op.start || open.size() == limits::nesting))
        open.pop_back();
      op.parent = open.empty() ? no_index : open.back();
      open.push_back(i);
    }
  }

  [[nodiscard]] std::uint32_t op_around(const LaunchCall& call) const {
    const std::deque<HostOp>& ops = m_trace.ops;
    const auto later =
        std::ranges::upper_bound(ops, std::pair(call.thread, call.start), {},
                                 [](const HostOp& op) { return std::pair(op.thread, op.start); });
    if (later == ops.begin() || later[-1].thread != call.thread) return no_index;
    auto place = static_cast<std::uint32_t>(later - ops.begin() - 1);
    while (place != no_index && ops[place].end < call.end) place = ops[place].parent;
    return place;
  }

  /// "External id" is not always the operator's, so it is found by the time of the call.
  void link_launches() {
    std::ranges::sort(m_calls, {},
                      [](const LaunchCall& call) { return std::pair(call.correlation, call.start); });
    for (Activity& activity : m_trace.activities) {
      const auto call = std::ranges::lower_bound(m_calls, activity.launched, {}, &LaunchCall::correlation);
      const bool is_found = call != m_calls.end() && call->correlation == activity.launched;
      activity.launched = is_found ? call->start : Activity::never;
      if (is_found) activity.op = op_around(*call);
    }
  }

  JsonCursor m_json;
  DeviceTrace m_trace;
  std::deque<LaunchCall> m_calls;
  NameTable m_threads;
  NameTable m_streams;
  NameTable m_input_keys;
  std::string m_key;  ///< kept, to reuse its room
  Count m_events = 0;
  Count m_timeless = 0;
  Count m_damaged = 0;
  bool m_has_legacy_times = false;
};

}  // namespace

DeviceTrace read_kineto(LineReader& lines, Warnings& warnings) { return KinetoReader(lines).read(warnings); }

}  // namespace tierline
