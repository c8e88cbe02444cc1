#include "tierline/report/sweep_tables.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "tierline/sweep/findings.hpp"

namespace tierline {
namespace {

constexpr std::size_t most_points_shown = 48;
constexpr std::size_t most_of_front_shown = 20;
constexpr const char* whole_request = "Tokens/s are over the whole request, prefill included.";

void add_flag_cells(std::vector<Value>& cells, const Grid& grid, std::size_t point) {
  for (std::size_t i = 0; i < grid.flags.size(); ++i) {
    const SweptFlag& flag = grid.flags[i];
    const std::size_t place = place_of(grid, i, point);
    cells.push_back(flag.words.empty() ? Value(flag.counts[place]) : flag.words[place]);
  }
}

std::vector<Column> flag_columns(const Grid& grid) {
  std::vector<Column> columns;
  columns.reserve(grid.flags.size());
  for (const SweptFlag& flag : grid.flags) columns.push_back({key_of(flag), key_of(flag)});
  return columns;
}

Value cost_at(const SweepResult& result, std::size_t point) {
  const auto price = result.grid.price_at(point);
  return price ? Value(cost_of(result.points[point].per_device, *price)) : Unknown{};
}

Value limit_at(const SweepResult& result, std::size_t point) {
  if (!is_feasible(result.points[point])) return Label{"capacity", "does not fit"};
  const Resource limit = result.points[point].limit;
  return Label{std::string(name_of(limit)), resource_name(result.grid.deployment_at(point).machine, limit)};
}

template <class Predicate>
std::vector<std::size_t> points_where(const SweepResult& result, const Predicate& holds) {
  std::vector<std::size_t> found;
  for (std::size_t point = 0; point < result.points.size(); ++point) {
    if (holds(result.points[point])) found.push_back(point);
  }
  return found;
}

Table estimates_table(const SweepResult& result, std::string title, std::span<const std::size_t> shown) {
  const bool has_prices = result.grid.price_at(0).has_value();
  Table table{.title = std::move(title), .columns = flag_columns(result.grid), .audience = Audience::people};
  table.columns.insert(table.columns.end(),
                       {{"", "prefill"},
                        {"", "decode step"},
                        {"", "tokens/s a user"},
                        {"", "a device"},
                        {"", "cost a million", has_prices ? Audience::all : Audience::programs},
                        {"", ""},
                        {"", "limit"}});
  for (const std::size_t each : shown) {
    const SweepPoint& point = result.points[each];
    std::vector<Value>& cells = table.rows.emplace_back().cells;
    add_flag_cells(cells, result.grid, each);
    if (is_feasible(point)) {
      cells.insert(cells.end(), {point.prefill, point.decode.value > 0 ? Value(point.decode) : Blank{},
                                 point.per_user, point.per_device, cost_at(result, each),
                                 point.is_on_front ? "*" : "", limit_at(result, each)});
    } else {
      cells.resize(table.columns.size() - 1);
      cells.emplace_back(point.reason);
    }
  }
  return table;
}

Table reason_table(const SweepResult& result) {
  constexpr std::size_t most = 6;
  const std::vector<std::size_t> all = points_where(result, std::not_fn(is_feasible));
  Table table{.title = fmt::format("{} cannot run{}", count_of(std::ssize(all), "point"),
                                   all.size() > most ? ", such as" : ""),
              .columns = flag_columns(result.grid),
              .audience = Audience::people};
  table.columns.push_back({"", "why"});
  for (const std::size_t each : thinned(all, most)) {
    std::vector<Value>& cells = table.rows.emplace_back().cells;
    add_flag_cells(cells, result.grid, each);
    cells.emplace_back(result.points[each].reason);
  }
  return table;
}

}  // namespace

std::vector<std::size_t> thinned(const std::vector<std::size_t>& all, std::size_t most) {
  if (all.size() <= most) return all;
  std::vector<std::size_t> kept(most);
  for (std::size_t i = 0; i < most; ++i) kept[i] = all[i * (all.size() - 1) / (most - 1)];
  return kept;
}

std::string key_of(const SweptFlag& flag) {
  std::string key = lower_case(flag.name.substr(flag.name.find_first_not_of('-')));
  if (key.ends_with('=')) key.pop_back();
  std::ranges::replace_if(
      key, [](char letter) { return letter == '-' || letter == ' ' || letter == '.'; }, '_');
  return key;
}

Listing point_listing(const std::shared_ptr<const SweepResult>& result) {
  Listing listing{.path = "points", .size = result->points.size()};
  for (const SweptFlag& flag : result->grid.flags) listing.keys.push_back(key_of(flag));
  listing.keys.insert(listing.keys.end(), {"devices", "feasible", "reason", "limit", "floor_s",
                                           "prefill_estimate_s", "decode_estimate_s", "request_estimate_s",
                                           "request_low_s", "request_high_s", "tokens_per_s_per_user",
                                           "tokens_per_s_per_device", "cost_per_million_tokens", "on_front"});
  listing.fill = [result, width = listing.keys.size()](std::size_t row, std::vector<Value>& cells) {
    const SweepPoint& point = result->points[row];
    cells.clear();
    add_flag_cells(cells, result->grid, row);
    cells.insert(cells.end(), {point.devices > 0 ? Value(point.devices) : Unknown{}, is_feasible(point)});
    if (is_feasible(point)) {
      cells.insert(cells.end(), {Unknown{}, name_value(point.limit), point.floor, point.prefill,
                                 point.decode.value > 0 ? Value(point.decode) : Unknown{}, point.request,
                                 point.request_low, point.request_high, point.per_user, point.per_device,
                                 cost_at(*result, row)});
    } else {
      cells.emplace_back(point.reason);
      cells.resize(width - 1, Unknown{});
    }
    cells.emplace_back(point.is_on_front);
  };
  return listing;
}

std::vector<Table> point_tables(const SweepResult& result) {
  const std::string front =
      lengths_count(result.grid) > 1 ? "the Pareto front of its input and output" : "the Pareto front";
  if (result.points.size() <= most_points_shown) {
    Table table = estimates_table(result, "Estimates for fixed batches",
                                  points_where(result, [](const auto&) { return true; }));
    table.note =
        fmt::format("{} * is on {}: no other point is faster for a user and gives more for a device.",
                    whole_request, front);
    return {table};
  }
  std::vector<std::size_t> best =
      points_where(result, [](const SweepPoint& point) { return point.is_on_front; });
  std::ranges::stable_sort(best, {}, [&](std::size_t each) {
    return std::pair(lengths_of(result.grid, each), -result.points[each].per_user.value);
  });
  Table table = estimates_table(result, "Estimates for fixed batches, each on " + front,
                                thinned(best, most_of_front_shown));
  table.columns.end()[-2].audience = Audience::programs;
  table.note =
      fmt::format("{} {}--format csv lists all {} points.", whole_request,
                  best.size() > most_of_front_shown
                      ? fmt::format("These are {} of {}. ", most_of_front_shown, display(std::ssize(best)))
                      : "",
                  display(std::ssize(result.points)));
  return {table, reason_table(result)};
}

Plot front_plot(const SweepResult& result) {
  constexpr std::size_t most_series = 8;
  constexpr std::size_t least_points = 4;
  const Grid& grid = result.grid;
  Plot plot{.title = "Tokens/s a device, against tokens/s a user"};
  if (grid.flags.empty() || lengths_count(grid) > 1) return plot;
  const SweptFlag& first = grid.flags.front();
  const bool is_split = grid.flags.size() > 1 && first.size() <= most_series;
  const std::size_t each = is_split ? stride_of(grid, 0) : result.points.size();
  std::size_t drawn = 0;
  for (std::size_t start = 0; start < result.points.size(); start += each) {
    std::vector<std::size_t> candidates(each);
    std::iota(candidates.begin(), candidates.end(), start);
    std::erase_if(candidates, [&](std::size_t point) { return !is_feasible(result.points[point]); });
    if (candidates.empty()) continue;
    Plot::Series& series = plot.series.emplace_back();
    series.name = is_split ? fmt::format("{}{}", first.is_ordered() ? key_of(first) + " " : "",
                                         first.text(start / each))
                           : "the front";
    for (const std::size_t point : thinned(pareto_front(result.points, candidates), 200))
      series.points.insert(series.points.begin(),
                           {result.points[point].per_user, result.points[point].per_device});
    drawn = std::max(drawn, series.points.size());
  }
  if (drawn < least_points) plot.series.clear();
  return plot;
}

Table change_table(const SweepResult& result, Audience audience) {
  const Grid& grid = result.grid;
  const bool is_for_people = audience == Audience::people;
  const LimitChanges changes = limit_changes(result.points, grid, is_for_people ? 12 : 1000);
  Table table{.path = "limit_changes",
              .title = fmt::format("Where the limit of {} changes", name_of(result.focus)),
              .columns = flag_columns(grid),
              .audience = audience};
  table.columns.insert(table.columns.end(), {{"along", "", Audience::programs},
                                             {"before", "", Audience::programs},
                                             {"after", "", Audience::programs},
                                             {"from", "from"},
                                             {"to", "to"}});
  for (const auto& [flag, before, after] : changes.first) {
    std::vector<Value>& cells = table.rows.emplace_back().cells;
    add_flag_cells(cells, grid, after);
    if (is_for_people) {
      std::vector<Value> earlier;
      add_flag_cells(earlier, grid, before);
      cells[flag] = fmt::format("{} to {}", display(earlier[flag]), display(cells[flag]));
    }
    cells.insert(cells.end(), {key_of(grid.flags[flag]), static_cast<Count>(before),
                               static_cast<Count>(after), limit_at(result, before), limit_at(result, after)});
  }
  if (changes.count > std::ssize(changes.first))
    table.note = fmt::format("These are the first {} of {}.", changes.first.size(), display(changes.count));
  return table;
}

}  // namespace tierline
