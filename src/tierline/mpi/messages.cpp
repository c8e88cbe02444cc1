#include "tierline/mpi/messages.hpp"

#include <algorithm>
#include <array>

#include "tierline/ledger/links.hpp"

namespace tierline::mpi {
namespace {

constexpr int period = 61;

/// Small whole numbers, whose sums are exact in any order.
float input_at(int rank, Count index) { return static_cast<float>((index + (Count{7} * rank)) % period); }

int elements_in(Bytes size) { return static_cast<int>(size.value / element_size.value); }

void load_input(Transport& transport, int count) {
  const int rank = Group().rank();
  std::vector<float> input(count);
  for (int i = 0; i < count; ++i) input[i] = input_at(rank, i);
  transport.load(input);
}

template <class Expected>
void check_output(const Transport& transport, int count, const Expected& expected, std::string_view name) {
  int index = 0;
  require_right(
      std::ranges::all_of(transport.output(count), [&](float value) { return value == expected(index++); }),
      std::string(name));
}

std::function<Seconds(Count)> in_step(const Group& group, Transport& transport,
                                      const std::function<void()>& exchange) {
  return [group, &transport, exchange](Count repetitions) {
    MPI_Barrier(group.handle());
    const Seconds own = transport.time([&] {
      for (Count done = 0; done < repetitions; ++done) exchange();
    });
    return Seconds{group.largest(own.value)};
  };
}

/// What one rank must send, by the ledger's own rule.
Traffic bytes_sent(Collective::Kind kind, int ranks, Bytes buffer) {
  const Machine one_in_each_host{.topology = {.devices_per_host = 1}};
  return journey_of(Collective{kind, ranks}, as_traffic(buffer), one_in_each_host).legs.front().bytes;
}

}  // namespace

Reading time_message(Transport& transport, int other, Bytes size, const Effort& effort) {
  const bool starts = Group().rank() == 0;
  const int peer = starts ? other : 0;
  const int count = elements_in(size);
  load_input(transport, count);
  const auto there_and_back = in_step(Group().pair_with(other), transport, [&] {
    if (starts) transport.send(count, peer);
    transport.receive(count, peer);
    if (!starts) transport.send(count, peer);
  });
  const Trial trial{
      .run = [&](Count repetitions) { return there_and_back(repetitions) / 2; },
      .check =
          [&] { check_output(transport, count, [&](int i) { return input_at(peer, i); }, "a message"); }};
  return {.kernel = "ping-pong",
          .size = size,
          .work = stream_work(Stream::read, as_traffic(size), false),
          .time = measure(trial, effort)};
}

Reading time_collective(Transport& transport, Collective::Kind kind, Bytes size, const Effort& effort) {
  using enum Collective::Kind;
  const Group world;
  const int ranks = world.size();
  const int part = elements_in(size) / ranks;
  const int own = world.rank() * part;
  std::array<float, period> sums{};
  for (int i = 0; i < period; ++i) {
    for (int rank = 0; rank < ranks; ++rank) sums[i] += input_at(rank, i);
  }
  const auto expected = [&](int i) {
    if (kind == all_reduce || kind == reduce_scatter)
      return sums[(i + (kind == all_reduce ? 0 : own)) % period];
    return input_at(i / part, (i % part) + (kind == all_gather ? 0 : own));
  };
  load_input(transport, part * ranks);
  const Trial trial{.run = in_step(world, transport, [&] { transport.collect(kind, part); }), .check = [&] {
                      check_output(transport, kind == reduce_scatter ? part : part * ranks, expected,
                                   name_of(kind));
                    }};
  return {.kernel = std::string(name_of(kind)),
          .size = size,
          .work = stream_work(Stream::read, bytes_sent(kind, ranks, size), false),
          .time = measure(trial, effort)};
}

}  // namespace tierline::mpi
