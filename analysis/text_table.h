#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::internal::analysis {

/// Columns of figures with a name after them, made to fit a terminal.
class TextTable {
 public:
  struct Column {
    std::string heading;
    /// A column is left out if the names would have fewer columns than this; those with more go
    /// first.
    std::size_t yields_below = 0;
  };

  TextTable(std::vector<Column> columns, std::string_view name_heading);

  /// `name` may hold any bytes, and is borrowed.
  void AddRow(std::vector<std::string> figures, std::string_view name, std::size_t indent = 0);

  [[nodiscard]] std::string ToText(std::size_t width) const;

 private:
  struct Row {
    std::vector<std::string> figures;
    std::string_view name;
    std::size_t indent;
  };

  std::vector<Column> columns_;
  std::vector<Row> rows_;  // the headings first
};

/// The line that follows a list of which only some rows were shown; empty if all were.
std::string MoreRows(std::size_t all, std::size_t shown, std::string_view noun = "more row");

/// `sentence` after `lead`, made safe for a terminal, with its further lines indented as far.
std::string Hanging(std::string_view lead, std::string_view sentence, std::size_t width);

}  // namespace stepscope::internal::analysis
