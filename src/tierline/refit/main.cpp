// tierline-refit DATA [FAMILY [LEFT_OUT...]], run in the repository's root.
//
// With DATA alone it rewrites the fitted constants, and the tables in docs/accuracy.md. With a FAMILY it only
// studies that one. Either way it prints every residual as CSV.
#include <iostream>

#include "tierline/cli/exit_code.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/io/file.hpp"
#include "tierline/refit/refit.hpp"

namespace tierline::refit {
namespace {

std::vector<Measurement> read_measurements(const std::filesystem::path& data) {
  std::vector<Measurement> all = read_operator_rows(data / "operators");
  for (auto rows : {read_model_rows(data / "measurements/inference.csv", data / "models"),
                    read_model_rows("bench/cpu-runs/fitted.csv", "bench/cpu-runs"),
                    read_training_rows(data / "measurements/training.csv", data / "models")})
    std::ranges::move(rows, std::back_inserter(all));
  return all;
}

void replace_tables(const std::filesystem::path& page, const std::string& tables) {
  constexpr std::string_view mark = "<!-- make refit -->\n";
  std::string text = read_document(page).text;
  const std::size_t first = text.find(mark);
  const std::size_t last = text.rfind(mark);
  refuse_if(first == last, page.string() + " has no place for the tables", "put them between two marks");
  write_atomically(page, text.replace(first, last - first, std::string(mark) + "\n" + tables + "\n"));
}

int run(std::span<const std::string> words) {
  refuse_if(words.empty(), "the folder of measurements is missing", "see docs/accuracy.md");
  Trials trials{.family = words.size() > 1 ? words[1] : "",
                .report = [](const std::string& news) { std::cerr << news << '\n'; }};
  if (words.size() == 1) trials.left_out.assign(every<LeftOut>.begin() + 1, every<LeftOut>.end());
  for (std::size_t i = 2; i < words.size(); ++i)
    trials.left_out.push_back(parse_name<LeftOut>(words[i], "trial"));

  std::vector<Measurement> measurements = read_measurements(words[0]);
  const Refit result = refit(measurements, assumed_calibration(), trials);
  refuse_if(result.tests.empty(), "there is no such family", "see docs/accuracy.md");
  std::cout << residuals_csv(result.tests);
  const std::string constants =
      "# Written by `make refit`. docs/accuracy.md credits the sources.\n" + calibration_text(result.fitted);
  if (trials.family.empty()) {
    write_atomically("data/calibration/fitted.toml", constants);
    replace_tables("docs/accuracy.md", accuracy_tables(result.tests));
  } else {
    std::cerr << constants << accuracy_tables(result.tests);
  }
  return cli::exit_answered;
}

}  // namespace
}  // namespace tierline::refit

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  return tierline::cli::exit_code_of([&] { return tierline::refit::run(words); }, std::cerr);
}
