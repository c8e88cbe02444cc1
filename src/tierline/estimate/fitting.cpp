// The only file that includes Eigen, which is slow to compile.
#include "tierline/estimate/fitting.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include <Eigen/SparseCore>
#include <fmt/format.h>

#include "tierline/core/vectors.hpp"
#include "tierline/estimate/sensitivity.hpp"

namespace tierline {
namespace {

using Matrix = Eigen::SparseMatrix<double>;
using Vector = Eigen::VectorXd;
using Entries = std::vector<Eigen::Triplet<double, Eigen::Index>>;

constexpr Eigen::Index constant_count = std::ssize(every<Constant>);

/// Costs a small value like its square and a large one like its size: a likelihood with heavy tails.
struct RobustCost {
  double knee;

  [[nodiscard]] double operator()(double value) const { return std::hypot(knee, value); }
  /// Of the square that has the same slope at `value`.
  [[nodiscard]] double stiffness(double value) const { return 1 / std::hypot(knee, value); }
};

constexpr double usual_error = 0.06;
constexpr RobustCost error_cost{0.8};  ///< in units of the usual error
constexpr RobustCost prior_cost{0.3};  ///< in units of a knob's spread

Matrix matrix_of(Eigen::Index rows, Eigen::Index columns, const Entries& entries) {
  Matrix matrix(rows, columns);
  matrix.setFromTriplets(entries.begin(), entries.end());
  return matrix;
}

/// Solves (reach' curvature reach + diagonal) x = right by conjugate gradients. The product is too dense to
/// be worth forming, which rules out Eigen's solvers.
Vector solve_through(const Matrix& reach, const Matrix& curvature, const Vector& diagonal, Vector right) {
  constexpr int most_rounds = 400;
  constexpr double settled = 1e-6;
  Vector x = Vector::Zero(right.size());
  Vector direction = right.cwiseQuotient(diagonal);
  double left = right.dot(direction);
  const double enough = left * settled;
  for (int round = 0; round < most_rounds && left > enough; ++round) {
    const Vector image =
        (reach.transpose() * (curvature * (reach * direction))) + diagonal.cwiseProduct(direction);
    const double length = left / direction.dot(image);
    x += length * direction;
    right -= length * image;
    const Vector scaled = right.cwiseQuotient(diagonal);
    const double before = std::exchange(left, right.dot(scaled));
    direction = scaled + ((left / before) * direction);
  }
  return x;
}

/// The unknowns are the logarithms of the knobs' factors. Observations share their constants through cells:
/// one for each kernel class on each platform.
class KnobProblem {
 public:
  KnobProblem(const Sample& sample, const Calibration& base, std::span<const Knob> knobs)
      : m_sample(sample), m_spreads(std::ssize(knobs)) {
    std::map<std::pair<Platform, KernelClass>, std::size_t> places;
    for (const Observation* observation : sample) {
      const Platform& platform = observation->job.platform;
      auto& own = m_cells_of.emplace_back();
      for (const KernelClass kernels : classes_in(observation->job.timeline)) {
        const auto [place, is_new] = places.try_emplace({platform, kernels}, m_cells.size());
        if (is_new) m_cells.push_back({&platform, kernels, constants_for(base, platform, kernels)});
        own.push_back(place->second);
      }
    }
    Entries reach;
    for (Eigen::Index k = 0; k < std::ssize(knobs); ++k) {
      const Knob& knob = knobs[k];
      m_spreads[k] = knob.spread;
      for (std::size_t c = 0; c < m_cells.size(); ++c) {
        Cell& cell = m_cells[c];
        if (cell.base[knob.constant] == 0 || !holds_for(knob.scope, cell.kernels) ||
            !holds_on(knob.scope, *cell.platform))
          continue;
        reach.emplace_back(index_of(c, knob.constant), k, 1);
        add_once(cell.free, knob.constant);
      }
    }
    m_reach = matrix_of(std::ssize(m_cells) * constant_count, std::ssize(knobs), reach);
  }

  /// Levenberg-Marquardt, on reweighted squares.
  [[nodiscard]] Vector solve(Vector logs) const {
    constexpr int most_rounds = 60;
    constexpr double settled = 1e-3;
    constexpr double most_damping = 1e4;
    double damping = logs.isZero() ? 10 : 0.3;
    Vector errors = errors_at(logs);
    for (int round = 0; round < most_rounds; ++round) {
      const double before = cost(errors, logs);
      const Matrix slopes = slopes_at(logs);
      const Vector weights = weights_for(errors);
      const Vector pull = (logs.array() / m_spreads.array()).unaryExpr([](double value) {
        return prior_cost.stiffness(value);
      }) / m_spreads.array().square();
      const Matrix by_cell = slopes.transpose() * weights.asDiagonal() * slopes;
      const Vector gradient = (m_reach.transpose() * (slopes.transpose() * weights.cwiseProduct(errors))) +
                              pull.cwiseProduct(logs);
      while (damping < most_damping) {
        const Vector diagonal = pull.array() + (damping / m_spreads.array().square());
        const Vector tried = logs - solve_through(m_reach, by_cell, diagonal, gradient);
        const Vector tried_errors = errors_at(tried);
        if (cost(tried_errors, tried) < before) {
          logs = tried;
          errors = tried_errors;
          break;
        }
        damping = std::max(damping * 5, 0.1);
      }
      if (damping >= most_damping || before - cost(errors, logs) < settled * before) break;
      damping /= 3;
    }
    return logs;
  }

  /// Of the knobs that scale the very same constants, no fit can tell one from another. This keeps the
  /// freest.
  [[nodiscard]] std::vector<Eigen::Index> distinct_knobs() const {
    std::map<std::vector<Eigen::Index>, Eigen::Index> by_reach;
    for (Eigen::Index k = 0; k < m_reach.cols(); ++k) {
      std::vector<Eigen::Index> reach;
      for (Matrix::InnerIterator entry(m_reach, k); entry; ++entry) reach.push_back(entry.row());
      if (reach.empty()) continue;
      Eigen::Index& kept = by_reach.try_emplace(reach, k).first->second;
      if (m_spreads[k] > m_spreads[kept]) kept = k;
    }
    std::vector<Eigen::Index> kept;
    kept.reserve(by_reach.size());
    for (const auto& each : by_reach) kept.push_back(each.second);
    std::ranges::sort(kept);
    return kept;
  }

  /// About what the cost of the errors would gain if each knob alone went back to one.
  [[nodiscard]] Vector importance_at(const Vector& logs) const {
    const Matrix by_knob = slopes_at(logs) * m_reach;
    return (by_knob.cwiseAbs2().transpose() * weights_for(errors_at(logs))).cwiseProduct(logs.cwiseAbs2()) /
           2;
  }

 private:
  struct Cell {
    const Platform* platform;
    KernelClass kernels;
    Constants base;
    std::vector<Constant> free;
  };

  static Eigen::Index index_of(std::size_t cell, Constant constant) {
    return (static_cast<Eigen::Index>(cell) * constant_count) + static_cast<Eigen::Index>(constant);
  }

  /// Calls `visit` with each observation's number and its tuning.
  template <class Visit>
  void for_each_tuned(const Vector& logs, const Visit& visit) const {
    const Vector factors = (m_reach * logs).array().exp();
    Tuning tuning;
    for (Eigen::Index row = 0; row < std::ssize(m_sample); ++row) {
      tuning.chip = m_sample[row]->job.chip;
      tuning.classes.clear();
      for (const std::size_t c : m_cells_of[row]) {
        Constants& constants = tuning.classes.emplace_back(m_cells[c].kernels, m_cells[c].base).second;
        for (const Constant constant : m_cells[c].free) constants[constant] *= factors[index_of(c, constant)];
      }
      visit(row, tuning);
    }
  }

  /// The logarithm of estimated over measured time. No estimate can follow a run below its floor.
  [[nodiscard]] Vector errors_at(const Vector& logs) const {
    Vector errors(std::ssize(m_sample));
    for_each_tuned(logs, [&](Eigen::Index row, const Tuning& tuning) {
      const Job& job = m_sample[row]->job;
      errors[row] =
          std::log(total_of(time_of(job.timeline, tuning)) / std::max(m_sample[row]->measured, job.floor));
    });
    return errors;
  }

  /// Of each error, against the logarithm of each constant of each cell.
  [[nodiscard]] Matrix slopes_at(const Vector& logs) const {
    Entries entries;
    for_each_tuned(logs, [&](Eigen::Index row, const Tuning& tuning) {
      const Timeline& timeline = m_sample[row]->job.timeline;
      const auto& cells = m_cells_of[row];
      std::vector<std::vector<Constant>> wanted(cells.size());
      std::ranges::transform(cells, wanted.begin(), [&](std::size_t c) { return m_cells[c].free; });
      const std::vector<Constants> slopes = slopes_of(timeline, tuning, wanted);
      const double time = total_of(time_of(timeline, tuning)).value;
      for (std::size_t i = 0; i < cells.size(); ++i) {
        for (const Constant constant : wanted[i])
          entries.emplace_back(row, index_of(cells[i], constant), slopes[i][constant] / time);
      }
    });
    return matrix_of(std::ssize(m_sample), m_reach.rows(), entries);
  }

  [[nodiscard]] Vector weights_for(const Vector& errors) const {
    Vector weights(errors.size());
    for (Eigen::Index row = 0; row < errors.size(); ++row)
      weights[row] = m_sample[row]->weight * error_cost.stiffness(errors[row] / usual_error) /
                     (usual_error * usual_error);
    return weights;
  }

  [[nodiscard]] double cost(const Vector& errors, const Vector& logs) const {
    double sum = 0;
    for (Eigen::Index row = 0; row < errors.size(); ++row)
      sum += m_sample[row]->weight * (error_cost(errors[row] / usual_error) - error_cost(0));
    for (Eigen::Index k = 0; k < logs.size(); ++k) sum += prior_cost(logs[k] / m_spreads[k]) - prior_cost(0);
    return sum;
  }

  const Sample& m_sample;
  std::vector<Cell> m_cells;
  std::vector<std::vector<std::size_t>> m_cells_of;
  Matrix m_reach;  ///< which constants of which cells each knob scales
  Vector m_spreads;
};

/// The places of the knobs that go on to the next fit, in order. Knobs that overlap share an effect, and each
/// seems to matter less than it would alone, so only some of the weakest go at a time.
std::vector<Eigen::Index> survivors(const Vector& importance, std::size_t most) {
  constexpr double least_importance = 0.5;
  std::vector<Eigen::Index> kept(importance.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(), [&](Eigen::Index k) { return importance[k]; });
  const auto important = static_cast<std::size_t>((importance.array() >= least_importance).count());
  kept.resize(std::max(std::min(important, most), kept.size() * 2 / 5));
  std::ranges::sort(kept);
  return kept;
}

/// Says which measurements lie within its scope.
Adjustment adjustment_in(const Scope& scope, const Sample& sample) {
  Adjustment adjustment{scope};
  std::set<std::string> sources;
  for (const Observation* observation : sample) {
    if (!holds_on(scope, observation->job.platform) ||
        std::ranges::none_of(classes_in(observation->job.timeline),
                             [&](KernelClass kernels) { return holds_for(scope, kernels); }))
      continue;
    ++adjustment.rows;
    sources.insert(observation->source);
  }
  adjustment.source = fmt::format("{}", fmt::join(sources, ", "));
  return adjustment;
}

}  // namespace

Calibration fit_knobs(const Sample& sample, const Calibration& base, std::vector<Knob> knobs,
                      std::size_t most) {
  std::ranges::sort(knobs);
  const auto keep = [&](const std::vector<Eigen::Index>& places) {
    std::vector<Knob> kept(places.size());
    std::ranges::transform(places, kept.begin(), [&](Eigen::Index k) { return knobs[k]; });
    knobs = std::move(kept);
  };
  keep(KnobProblem(sample, base, knobs).distinct_knobs());
  Vector logs = Vector::Zero(std::ssize(knobs));
  while (!knobs.empty()) {
    const KnobProblem problem(sample, base, knobs);
    logs = problem.solve(logs);
    const std::vector<Eigen::Index> kept = survivors(problem.importance_at(logs), most);
    if (kept.size() == knobs.size()) break;
    keep(kept);
    logs = logs(kept).eval();
  }

  Calibration layer;
  auto& adjustments = layer.adjustments;
  for (Eigen::Index k = 0; k < logs.size(); ++k) {
    const Knob& knob = knobs[k];
    if (adjustments.empty() || adjustments.back().scope != knob.scope)
      adjustments.push_back(adjustment_in(knob.scope, sample));
    adjustments.back().factors.emplace_back(knob.constant, std::exp(logs[k]));
  }
  return layer;
}

}  // namespace tierline
