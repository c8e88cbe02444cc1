#include "tierline/io/csv.hpp"

#include "support/support.hpp"

namespace tierline::test {
namespace {

std::vector<std::vector<std::string>> csv_cells(const std::string& text) {
  const CsvTable table = parse_csv({"runs.csv", text});
  std::vector<std::vector<std::string>> all{table.columns};
  for (const CsvRow& row : table.rows) all.push_back(row.cells);
  return all;
}

TEST(Csv, ReadsTheSameTableHoweverItWasSaved) {
  for (const char* text :
       {"a,b\n1,x y\n2,\n", "a,b\r\n1,x y\r\n2", "a,b\r1,x y\r2,\r", "a;b\n1;x y\n2;\n;\n",
        "a\tb\n1\tx y\n2\t\n", "sep=|\na|b\n1|x y\n2|\n", "\n# mine\n\"a\", \"b\",\n 1 , x y ,,\n\n2,\"\"\n"})
    EXPECT_THAT(csv_cells(text),
                ElementsAre(ElementsAre("a", "b"), ElementsAre("1", "x y"), ElementsAre("2", "")))
        << text;
}

TEST(Csv, KeepsWhatIsInQuotesAndCountsItsLines) {
  const CsvTable table = parse_csv({"runs.csv", "a,b\n\"1,5\",\"say \"\"two\"\"\nlines\"\n3,4\n"});
  EXPECT_THAT(table.rows[0].cells, ElementsAre("1,5", "say \"two\"\nlines"));
  EXPECT_EQ(table.rows[1].place, "runs.csv:4");
  EXPECT_EQ(cell_of(table, table.rows[1], "b"), "4");
  EXPECT_EQ(cell_of(table, table.rows[1], "c"), "");
}

TEST(Csv, RefusesWhatItWouldMisread) {
  EXPECT_THAT(REFUSAL(csv_cells("a,b\n1,2,3\n")), HasSubstr("runs.csv:2: 3 cells under 2 columns"));
  EXPECT_THAT(REFUSAL(csv_cells("a,b\n1,\"2\n")), HasSubstr("runs.csv:2: a quote is never closed"));
  EXPECT_THAT(REFUSAL(csv_cells(" \n")), HasSubstr("runs.csv is empty"));
}

}  // namespace
}  // namespace tierline::test
