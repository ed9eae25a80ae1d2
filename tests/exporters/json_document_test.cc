#include "exporters/json_document.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <rapidcheck/gtest.h>

#include "base/text.h"

namespace stepscope::internal::exporters {
namespace {

RC_GTEST_PROP(JsonDocument, IsLaidOutAndEscapedAsAnotherWriterDoes,
              (const std::vector<std::vector<std::string>>& lists, std::int64_t number,
               bool indented)) {
  JsonDocument out({.indented = indented});
  out.Add({{"signed", number}, {"unsigned", UINT64_MAX}, {"flag", indented}, {"é😀", "\x7F\b/"}});
  out.Key("empty").Object([] {});
  out.Key("rows").Objects(lists, [](JsonDocument& row, const auto& texts) {
    row.Add({{"texts", texts}, {"none", std::optional<int>()}});
  });
  nlohmann::ordered_json expected = {
      {"signed", number}, {"unsigned", UINT64_MAX}, {"flag", indented}, {"é😀", "\x7F\b/"}};
  expected["empty"] = nlohmann::ordered_json::object();
  expected["rows"] = nlohmann::ordered_json::array();
  for (std::vector<std::string> texts : lists) {
    for (std::string& text : texts) text = base::ToValidUtf8(text);
    expected["rows"].push_back({{"texts", texts}, {"none", nullptr}});
  }
  RC_ASSERT(out.Finish() == expected.dump(indented ? 2 : -1, ' ', true) + "\n");
}

RC_GTEST_PROP(JsonDocument, KeepsEveryFiniteDouble, ()) {
  const auto number =
      std::bit_cast<double>(*rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()));
  RC_PRE(std::isfinite(number));
  JsonDocument out;
  out.Add({{"n", number}});
  const nlohmann::json read = nlohmann::json::parse(out.Finish()).at("n");
  RC_ASSERT(read.is_number_float());
  RC_ASSERT(read.get<double>() == number);
}

TEST(JsonDocument, GivesOnlyExtremeNumbersAnExponent) {
  JsonDocument out({.indented = false});
  out.Key("n").Values({0.0, 1e5, -0.0001, 1e-5, 1e15, std::numeric_limits<double>::infinity()});
  EXPECT_EQ(out.Finish(), "{\"n\":[0.0,100000.0,-0.0001,1e-05,1e+15,null]}\n");
}

TEST(JsonDocument, CutsLongStringsBetweenCharacters) {
  JsonDocument out({.indented = false, .ascii = false, .most_string_bytes = 4});
  out.Key("s").Values({"漢字", "four"});
  EXPECT_EQ(out.Finish(), "{\"s\":[\"漢...\",\"four\"]}\n");
}

}  // namespace
}  // namespace stepscope::internal::exporters
