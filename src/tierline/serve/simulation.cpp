#include "tierline/serve/simulation.hpp"

#include <algorithm>
#include <queue>

namespace tierline {
namespace {

/// A replica, with what the passing of time needs to know of it.
struct Station {
  Replica replica;
  Seconds free_at;    ///< of its first stage
  Seconds last_end;   ///< of its steps
  Seconds link_free;  ///< for transfers
  Seconds since;      ///< when it last planned a step
  Gauges gauges;
  Batch batch;  ///< the last that it started
  StepCost cost;
  std::size_t stint = std::numeric_limits<std::size_t>::max();
};

struct Pool {
  Pool(PoolContext shared, Policy policy)
      : context(std::move(shared)), costs(context.server), router(policy, replicas()) {
    stations.reserve(replicas());
    while (stations.size() < replicas()) stations.push_back({Replica(context)});
  }

  /// Those that no request could reach are left out.
  [[nodiscard]] std::size_t replicas() const {
    return std::min<std::size_t>(context.server.deployment.parallel.data, context.fates.size());
  }

  PoolContext context;
  StepCosts costs;
  Router router;
  std::vector<Station> stations;
  PoolUsage usage;
};

struct Event {
  /// In the order in which those of one instant happen. So a client's next request just misses the step
  /// that follows its answer, and a replica that was idle sees all the requests that came together.
  enum class Kind : std::uint8_t { step_ends, transfer_ends, request_comes, replica_wakes };

  Seconds time;
  Kind kind = Kind::step_ends;
  std::uint64_t number = 0;
  Pool* pool = nullptr;
  std::size_t station = 0;
  RequestId request = 0;

  friend bool operator>(const Event& a, const Event& b) {
    if (a.time != b.time) return b.time < a.time;
    return std::tie(a.kind, a.number) > std::tie(b.kind, b.number);
  }
};

Gauges gauges_of(const Replica& replica, const PoolLayout& pool) {
  const auto real = [](Count count) { return static_cast<double>(count); };
  return {{real(replica.running()), real(replica.waiting()), real(replica.cache().in_use().value),
           real(replica.unfilled_tokens() * (pool.page.value / pool.page_tokens)),
           real(replica.cache().idle().value)}};
}

class Simulator {
 public:
  Simulator(const Service& service, const Requests& requests, const SimulationOptions& options)
      : m_service(service),
        m_requests(requests),
        m_options(options),
        m_fates(requests.list.size()),
        m_main(context_for(service.server, service.prefill ? Duty::decode : Duty::both),
               service.prefill && service.policy == Policy::prefix ? Policy::least_loaded : service.policy) {
    if (service.prefill) m_prefill.emplace(context_for(*service.prefill, Duty::prefill), service.policy);
  }

  Simulation run() && {
    const Count first = std::min(m_options.concurrency.value_or(1), std::ssize(m_fates));
    for (Count client = 0; client < first; ++client) send_next();
    while (!m_events.empty()) {
      const Event event = m_events.top();
      m_events.pop();
      m_now = event.time;
      switch (event.kind) {
        case Event::Kind::step_ends: end_step(*event.pool, event.station); break;
        case Event::Kind::transfer_ends: end_transfer(event.station, event.request); break;
        case Event::Kind::request_comes: take_request(event.request); break;
        case Event::Kind::replica_wakes: start_step(*event.pool, event.station); break;
      }
    }
    if (m_ended != m_fates.size()) throw std::logic_error("the simulated server came to a stop");
    return {.fates = std::move(m_fates),
            .duration = m_now,
            .usage = close(m_main),
            .prefill = m_prefill ? std::optional(close(*m_prefill)) : std::nullopt,
            .transfers = m_transfers};
  }

 private:
  PoolContext context_for(const Server& server, Duty duty) {
    const Count shared = server.rules.caches_prefixes ? m_service.shared_tokens : 0;
    return {server, m_requests, m_fates, duty, shared, std::mt19937_64(m_options.seed)};
  }

  PoolUsage close(Pool& pool) const {
    pool.usage.history.add_tokens(m_now, 0);
    pool.usage.tally = pool.context.tally;
    for (const Station& station : pool.stations) pool.usage.evictions += station.replica.cache().evictions();
    return std::move(pool.usage);
  }

  void plan(Seconds time, Event::Kind kind, Pool* pool, std::size_t station, RequestId request = 0) {
    m_events.push({time, kind, m_planned++, pool, station, request});
  }

  void send_next() {
    if (m_sent == m_fates.size()) return;
    const Seconds time = m_options.concurrency ? m_now : m_requests.list[m_sent].arrival;
    plan(time, Event::Kind::request_comes, nullptr, 0, m_sent++);
  }

  void end_request() {
    constexpr std::size_t between_reports = 4096;
    if (++m_ended % between_reports == 0)
      m_options.progress("simulating",
                         static_cast<double>(m_ended) / static_cast<double>(m_fates.size() + 1));
    if (m_options.concurrency) send_next();
  }

  void note_change(Pool& pool, Station& station) const {
    const Gauges gauges = gauges_of(station.replica, pool.context.server.pool);
    pool.usage.history.change(m_now, station.gauges, gauges);
    station.gauges = gauges;
  }

  void wake(Pool& pool, std::size_t place) {
    Station& station = pool.stations[place];
    note_change(pool, station);
    if (station.free_at <= m_now) plan(m_now, Event::Kind::replica_wakes, &pool, place);
  }

  void route(Pool& pool, RequestId request) {
    const std::size_t place = pool.router.send(blocks_of(m_requests, m_requests.list[request]));
    pool.stations[place].replica.enqueue(request);
    wake(pool, place);
  }

  void take_request(RequestId id) {
    const Request& request = m_requests.list[id];
    Fate& fate = m_fates[id];
    fate = {.arrival = m_now, .is_rejected = tokens_of(request) > longest_request(m_service)};
    if (!m_options.concurrency) send_next();
    if (fate.is_rejected) {
      end_request();
    } else {
      route(m_prefill ? *m_prefill : m_main, id);
    }
  }

  void record(Pool& pool, std::size_t place) const {
    Station& station = pool.stations[place];
    const Batch& batch = station.batch;
    Stint stint{place, m_now, station.free_at, 1, 0, 0, station.cost.limit, station.gauges};
    for (std::size_t i = 0; i < batch.step.groups.size(); ++i) {
      const SequenceGroup& group = batch.step.groups[i];
      const Count sequences = group.sequences + std::llround(group.elsewhere);
      if (i < batch.decoding) {
        stint.decoding += sequences;
      } else {
        stint.prompt_tokens += sequences * group.new_tokens;
      }
    }
    std::vector<Stint>& stints = pool.usage.stints;
    Stint* last = station.stint < stints.size() ? &stints[station.stint] : nullptr;
    if (last != nullptr && last->end == m_now && last->prompt_tokens + stint.prompt_tokens == 0 &&
        last->decoding == stint.decoding && last->limit == stint.limit) {
      last->end = stint.end;
      ++last->steps;
    } else {
      station.stint = stints.size();
      stints.push_back(stint);
    }
  }

  void start_step(Pool& pool, std::size_t place) {
    Station& station = pool.stations[place];
    Replica& replica = station.replica;
    if (m_now < station.free_at || replica.steps_under_way() == std::ssize(pool.context.server.setup.stages))
      return;
    pool.usage.blocked_by[replica.obstacle()] += m_now - std::exchange(station.since, m_now);
    const bool has_work = replica.start_step(m_now, m_batch);
    note_change(pool, station);
    for (const RequestId request : std::exchange(pool.context.wanted, {})) start_transfer(place, request);
    if (!has_work) return;
    if (m_batch != station.batch) {
      station.batch = m_batch;
      station.cost = pool.costs(m_batch);
      for (Seconds* time : {&station.cost.latency, &station.cost.interval})
        *time = *time * m_options.slowdown;
    }
    const StepCost& cost = station.cost;
    ++pool.usage.steps;
    pool.usage.limited_by[cost.limit] += cost.interval;
    station.free_at = m_now + cost.interval;
    // No step overtakes another in a pipeline.
    station.last_end = std::max(m_now + cost.latency, station.last_end);
    plan(station.last_end, Event::Kind::step_ends, &pool, place);
    if (station.free_at != station.last_end) plan(station.free_at, Event::Kind::replica_wakes, &pool, place);
    if (pool.usage.stints.size() < m_options.most_stints) record(pool, place);
  }

  void end_step(Pool& pool, std::size_t place) {
    Station& station = pool.stations[place];
    Replica& replica = station.replica;
    pool.usage.digest.add(station.batch, station.cost,
                          {{static_cast<double>(replica.unanswered()), replica.token_weight(), 1}});
    const Count before = pool.context.tally.output_tokens;
    replica.finish_step(m_now);
    pool.usage.history.add_tokens(m_now, pool.context.tally.output_tokens - before);
    for (const RequestId request : pool.context.done) {
      pool.router.note_done(place);
      if (pool.context.duty == Duty::prefill && m_requests.list[request].output > 1) {
        m_senders[request] = place;
        route(m_main, request);
      } else {
        end_request();
      }
    }
    pool.context.done.clear();
    note_change(pool, station);
    start_step(pool, place);
  }

  /// A replica's link carries one cache at a time, at either end.
  void start_transfer(std::size_t place, RequestId request) {
    if (!m_prefill) return;
    Seconds& sending = m_prefill->stations[m_senders.at(request)].link_free;
    Seconds& receiving = m_main.stations[place].link_free;
    const Seconds time =
        m_main.costs.transfer(m_requests.list[request].input, m_prefill->context.server, m_service.link);
    m_transfers += time;
    sending = receiving = std::max({m_now, sending, receiving}) + time;
    plan(receiving, Event::Kind::transfer_ends, &m_main, place, request);
  }

  void end_transfer(std::size_t place, RequestId request) {
    if (!m_prefill) return;
    const std::size_t sender = m_senders.extract(request).mapped();
    m_prefill->stations[sender].replica.let_go(request);
    wake(*m_prefill, sender);
    m_main.stations[place].replica.receive(request, m_now);
    m_main.usage.history.add_tokens(m_now, 1);
    wake(m_main, place);
  }

  const Service& m_service;
  const Requests& m_requests;
  const SimulationOptions& m_options;
  std::vector<Fate> m_fates;
  Pool m_main;
  std::optional<Pool> m_prefill;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> m_events;
  std::unordered_map<RequestId, std::size_t> m_senders;
  Batch m_batch;
  Seconds m_now;
  Seconds m_transfers;
  std::uint64_t m_planned = 0;
  RequestId m_sent = 0;
  std::size_t m_ended = 0;
};

}  // namespace

Count device_count(const Service& service) {
  return device_count(service.server.deployment.parallel) +
         (service.prefill ? device_count(service.prefill->deployment.parallel) : 0);
}

Count longest_request(const Service& service) {
  return std::min(service.server.longest, service.prefill ? service.prefill->longest : max_count);
}

Simulation simulate(const Service& service, const Requests& requests, const SimulationOptions& options) {
  return Simulator(service, requests, options).run();
}

}  // namespace tierline
