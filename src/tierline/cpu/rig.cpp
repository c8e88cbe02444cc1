#include "tierline/cpu/rig.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "tierline/measure/ring.hpp"
#include "tierline/measure/tasks.hpp"

namespace tierline::cpu {
namespace {

constexpr Bytes float_size{sizeof(float)};

/// With varied values from 1 to 2: some processors shortcut lines of zeros, and most are slow on subnormals.
void fill(std::span<float> values) {
  std::uint32_t noise = 0;
  for (float& value : values) value = std::bit_cast<float>(0x3F800000U | ((noise += 0x9E3779B1U) >> 9U));
}

Bytes slice_size_for(Bytes total, Count threads) {
  constexpr Bytes granule{12288};  // whole windows and whole small pages
  return in_whole(granule, {total.value / threads});
}

/// A huge page that two slices shared would be far from one of their threads.
Bytes pitch_for(Bytes slice, const Topology& topology) {
  const bool is_apart = topology.nodes().size() > 1 && slice > huge_page;
  return is_apart ? huge_page * ceil_div(slice.value, huge_page.value) : slice;
}

std::uint32_t read_reference(std::span<const float> window, Count passes, std::size_t lanes) {
  std::array<std::uint32_t, 16> folds{};
  for (std::size_t i = 0; i < window.size(); ++i)
    folds[i & (lanes - 1)] ^= std::bit_cast<std::uint32_t>(window[i]);
  return std::reduce(folds.begin(), folds.end()) * static_cast<std::uint32_t>(passes);
}

bool has_right_result(Stream stream, std::span<const float> window, const Cursor& cursor, float seed,
                      std::size_t lanes) {
  if (stream == Stream::read) return cursor.result == read_reference(window, cursor.passes, lanes);
  const std::size_t length = window.size() / arrays_in(stream);
  const auto expected = [&](std::size_t i) {
    if (stream == Stream::write) return seed + static_cast<float>(i & (lanes - 1));
    return stream == Stream::copy ? window[i] : window[i] + (triad_scale * window[length + i]);
  };
  const std::span<const float> stored = window.last(length);
  for (std::size_t i = 0; i < length; ++i) {
    if (stored[i] != expected(i)) return false;
  }
  return true;
}

[[gnu::noinline]] const void* follow(const void* node, Count hops) {
  for (Count hop = 0; hop < hops; ++hop) node = *static_cast<const void* const*>(node);
  return node;
}

/// The sum of the bits of `count` values, a multiple of four.
[[gnu::noinline]] std::uint32_t sum_strided(const volatile float* at, std::size_t stride, std::size_t count) {
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < count * stride; i += 4 * stride) {
    const auto bits = [&](std::size_t k) {
      return std::bit_cast<std::uint32_t>(float{at[i + (k * stride)]});
    };
    sum += (bits(0) + bits(1)) + (bits(2) + bits(3));
  }
  return sum;
}

}  // namespace

Rig::Rig(const Topology& topology, std::span<const Processor> processors, Bytes total,
         std::optional<Count> node)
    : m_team(topology, processors),
      m_slice_size(slice_size_for(total, m_team.size())),
      m_pitch(pitch_for(m_slice_size, topology)),
      m_pages(m_pitch * m_team.size()),
      m_cursors(m_team.size()) {
  if (node && !topology.place(m_pages.bytes(), *node))
    throw Skipped("the system does not let this process choose a NUMA node");
  m_team.run([&](Count member) { fill(slice(member)); });
  if (node && !topology.lies_on(m_pages.bytes(), *node))
    throw Skipped("NUMA node " + std::to_string(*node) + " has too little free memory");
}

std::span<float> Rig::slice(Count member) const {
  return m_pages.as<float>().subspan(member * m_pitch.value / float_size.value,
                                     m_slice_size.value / float_size.value);
}

// A thread that is ahead takes batches from the others, so that slow cores do not set the pace for fast ones.
Seconds Rig::share_out(Count repetitions, const std::function<void(Count, Count)>& work) {
  constexpr Count batches = 16;
  const Count batch = ceil_div(repetitions, batches);
  const Count total = repetitions * threads();
  std::atomic<Count> claimed = batch * threads();
  const Team::Job job = [&](Count member) {
    for (Count first = member * batch; first < total; first = claimed.fetch_add(batch))
      work(member, std::min(batch, total - first));
  };
  m_team.run([](Count) {});  // wakes those that sleep
  return time_of([&] { m_team.run(job); });
}

// A repetition is one window of the working set, so a sample stays short however large that is.
Reading Rig::stream(const StreamKernel& kernel, Bytes size, const Effort& effort, bool is_cold) {
  constexpr Bytes largest_window{Count{2} << 20U};
  size = std::min(size, m_slice_size);
  const Count windows = is_cold ? 1 : ceil_div(size.value, largest_window.value);
  const Bytes window_size = in_whole(window_granule, {size.value / windows});
  const Count length = window_size.value / float_size.value;
  const auto window = [&](Count member, Count index) {
    return slice(member).subspan(index * length, length);
  };

  const float seed = ++m_seed;
  const auto advance = [&](Count member, Count repetitions) {
    Cursor& cursor = m_cursors[member];
    cursor.passes = windows == 1 ? repetitions : 1;
    for (Count done = 0; done < repetitions; done += cursor.passes) {
      cursor.window = (cursor.window + 1) % windows;
      cursor.result = kernel.run(window(member, cursor.window), cursor.passes, seed);
    }
  };
  // One lap brings the caches to a steady state. The marks keep an earlier trial's result from passing for
  // this.
  const bool goes_on_reading = kernel.stream == Stream::read && m_last_read == size;
  m_last_read = kernel.stream == Stream::read && !is_cold ? size : Bytes{};
  m_team.run([&](Count member) {
    if (goes_on_reading) return;
    for (Count index = 0; index < windows; ++index) window(member, index).back() = -seed;
    advance(member, windows);
  });

  Trial trial{.run = [&](Count repetitions) { return share_out(repetitions, advance); },
              .check =
                  [&] {
                    std::atomic<bool> is_right = true;
                    m_team.run([&](Count member) {
                      const Cursor& cursor = m_cursors[member];
                      if (!has_right_result(kernel.stream, window(member, cursor.window), cursor, seed,
                                            m_kernels.lanes))
                        is_right = false;
                    });
                    require_right(is_right, std::string(name_of(kernel.stream)));
                  }};
  if (is_cold) {
    trial.evict = [&] {
      m_team.run(
          [&](Count member) { m_kernels.streams.front().run(slice(member).subspan(length), 1, seed); });
    };
  }
  const Traffic array = as_traffic(window_size * threads()) / static_cast<double>(arrays_in(kernel.stream));
  return {.kernel = std::string(kernel.name),
          .size = window_size * windows * threads(),
          .threads = threads(),
          .work = stream_work(kernel.stream, array, !kernel.bypasses_cache),
          .time = measure(trial, effort)};
}

Reading Rig::peak(const PeakKernel& kernel, const Effort& effort) {
  std::atomic<bool> is_right = true;
  const auto spin = [&](Count /*member*/, Count repetitions) {
    for (Count done = 0; done < repetitions; ++done) {
      if (kernel.run() != kernel.multiply_adds) is_right = false;
    }
  };
  return {.kernel = std::string(kernel.name),
          .threads = threads(),
          .work = {.flops = Flops{2 * kernel.multiply_adds} * static_cast<double>(threads())},
          .time = measure({.run = [&](Count repetitions) { return share_out(repetitions, spin); },
                           .check = [&] { require_right(is_right, std::string(kernel.name)); }},
                          effort)};
}

Reading Rig::chase(Bytes size, Bytes line, const Effort& effort) {
  const Count nodes = std::clamp<Count>(std::min(size, m_slice_size * threads()).value / line.value, 1,
                                        std::numeric_limits<std::int32_t>::max());
  m_last_read = {};
  const Ring ring(static_cast<std::uint32_t>(nodes));
  const auto node = [&](std::uint32_t index) { return &m_pages.bytes()[index * line.value]; };
  // Linking the nodes in the ring's own order leaves the caches as a lap would, in far less time.
  std::byte* last = node(ring.node_at(ring.nodes - 1));
  for (std::uint32_t hops = 0; hops < ring.nodes; ++hops) {
    std::byte* const next = node(ring.node_at(hops));
    std::construct_at(reinterpret_cast<const void**>(last), next);
    last = next;
  }
  const void* at = node(ring.node_at(0));
  Count walked = 0;
  const Trial trial{
      .run =
          [&](Count hops) {
            walked += hops;
            return time_of([&] { at = follow(at, hops); });
          },
      .check = [&] { require_right(at == node(ring.node_after(walked)), "the pointer chase"); }};
  return {.kernel = "pointer chase", .size = line * nodes, .threads = 1, .time = measure(trial, effort)};
}

Reading Rig::strided(Bytes stride, const Effort& effort) {
  constexpr Count line_length = 16;
  const std::span<const float> values = slice(0);
  const Count step = stride.value / float_size.value;
  const Count loads = std::min<Count>(4096, std::ssize(values) / step / 4 * 4);
  if (loads == 0) throw Skipped("there is too little memory for a stride of " + display(stride));
  const Count windows = std::ssize(values) / (loads * step);
  // Each lap takes the next line of every stride, so a line comes round again only after all the others.
  Count visits = 0;
  const auto start = [&](Count visit) {
    return (visit % windows * loads * step) + (visit / windows * line_length % step);
  };
  std::uint32_t sum = 0;
  const auto run = [&](Count repetitions) {
    return time_of([&] {
      for (Count done = 0; done < repetitions; ++done)
        sum = sum_strided(&values[start(visits++)], step, loads);
    });
  };
  const auto check = [&] {
    std::uint32_t expected = 0;
    for (Count i = 0; i < loads; ++i)
      expected += std::bit_cast<std::uint32_t>(values[start(visits - 1) + (i * step)]);
    require_right(sum == expected, "the strided read");
  };
  m_last_read = {};
  m_kernels.streams.front().run(slice(0), 1, 0);  // pushes the start of the slice out of the caches
  Work work = stream_work(Stream::read, as_traffic(float_size * loads), false);
  work.operations = loads;
  return {.kernel = "strided read",
          .size = m_slice_size,
          .threads = 1,
          .stride = stride,
          .work = work,
          .time = measure({run, check}, effort)};
}

}  // namespace tierline::cpu
