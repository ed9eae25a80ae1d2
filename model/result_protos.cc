// Reports as tfprof's result messages and as pprof's Profile.
#include <algorithm>
#include <iterator>

#include <protozero/pbf_writer.hpp>

#include "base/gzip_sink.h"
#include "base/invalid_argument.h"
#include "base/text.h"
#include "exporters/pprof.h"
#include "model/figures.h"
#include "model/options.h"
#include "proto/map_entry.h"
#include "proto/pprof_fields.h"
#include "proto/tensor_shape_fields.h"

namespace stepscope {
namespace {

using internal::base::ToValidUtf8;
using internal::model::FigureSpec;
using internal::model::kFigures;
using internal::proto::MapEntry;
using internal::proto::tfprof::Result;
using protozero::pbf_writer;
using Row = ModelReport::Row;

// The index of each row's parent. In a chain, that is the row before.
std::vector<std::size_t> ParentsOf(const std::vector<Row>& rows, bool is_chain) {
  std::vector<std::size_t> parents(rows.size());
  std::vector<std::size_t> path = {0};
  for (std::size_t i = 1; i < rows.size(); ++i) {
    if (!is_chain) path.resize(rows[i].depth);
    parents[i] = path.back();
    path.push_back(i);
  }
  return parents;
}

void AddNonzero(pbf_writer& out, std::uint32_t field, std::int64_t value) {
  if (value != 0) out.add_int64(field, value);
}

void WriteNode(const ModelReport::Node& node, const ModelFigures& total, pbf_writer out) {
  using internal::proto::TensorShapeFields;
  out.add_string(Result::kName, ToValidUtf8(node.name));
  if (!node.device.empty()) out.add_string(Result::kDevices, node.device);
  for (const FigureSpec& figure : kFigures) {
    AddNonzero(out, figure.numbers.own, node.figures.*figure.value);
    AddNonzero(out, figure.numbers.total, total.*figure.value);
  }
  AddNonzero(out, Result::kRunCount, node.figures.run_count);
  AddNonzero(out, Result::kTotalRunCount, total.run_count);
  AddNonzero(out, Result::kTotalDefinitionCount, total.definition_count);
  for (std::size_t i = 0; i < node.input_shapes.size(); ++i) {
    pbf_writer entry(out, Result::kInputShapes);
    entry.add_uint64(MapEntry::kKey, i);
    pbf_writer shape(entry, MapEntry::kValue);
    if (node.input_shapes[i].empty()) shape.add_bool(TensorShapeFields::kUnknownRank, true);
    for (const std::int64_t size : node.input_shapes[i])
      pbf_writer(shape, TensorShapeFields::kDim).add_int64(TensorShapeFields::kSizeInDim, size);
  }
}

void WriteGroup(const Row& row, pbf_writer out) {
  out.add_string(Result::kName, ToValidUtf8(row.name));
  for (const FigureSpec& figure : kFigures) {
    AddNonzero(out, figure.numbers.multi_own, row.own.*figure.value);
    AddNonzero(out, figure.numbers.multi_total, row.total.*figure.value);
  }
  for (const ModelReport::Node& node : row.nodes)
    WriteNode(node, node.figures, {out, Result::kNodesInMulti});
}

// Each row is a function and a location, whose id is its index.
class PprofWriter {
 public:
  explicit PprofWriter(const ModelReport& report)
      : report_(&report), parents_(ParentsOf(report.rows, false)), out_(bytes_) {
    for (const FigureSpec& figure : kFigures) {
      if (internal::model::Selects(report.options, figure.option)) figures_.push_back(&figure);
    }
    if (figures_.empty())
      throw internal::base::InvalidArgument(
          "pprof needs a figure in 'select', such as micros or params");
  }

  std::string Write() {
    using internal::proto::pprof::ValueType;
    constexpr std::string_view kUnits[] = {"count", "microseconds", "bytes"};
    for (const FigureSpec* const figure : figures_) {
      pbf_writer type(out_, Profile::kSampleType);
      type.add_int64(ValueType::kType, strings_.Intern(figure->option));
      type.add_int64(ValueType::kUnit,
                     strings_.Intern(kUnits[static_cast<std::size_t>(figure->unit)]));
    }
    WriteSamples();
    for (std::size_t i = 1; i < report_->rows.size(); ++i) WriteFrame(i, report_->rows[i]);
    WriteFrame(folded_id(), {.name = "(deeper rows)"});
    for (const std::string& warning : report_->warnings)
      out_.add_int64(Profile::kComment, Intern(warning));
    for (StringId id = 0; id < strings_.size(); ++id)
      out_.add_string(Profile::kStringTable, std::string(strings_[id]));
    return std::move(bytes_);
  }

 private:
  using Profile = internal::proto::pprof::Profile;

  [[nodiscard]] std::size_t folded_id() const { return report_->rows.size(); }
  StringId Intern(std::string_view text) { return strings_.Intern(ToValidUtf8(text)); }

  // A row's sample holds what the rows shown below it do not.
  void WriteSamples() {
    const std::vector<Row>& rows = report_->rows;
    const bool is_flat = report_->options.view == ModelView::kOp;
    std::vector<ModelFigures> below(rows.size());
    for (std::size_t i = 1; i < rows.size(); ++i) below[parents_[i]] += rows[i].total;
    std::vector<std::size_t> path;
    for (std::size_t i = 1; i < rows.size(); ++i) {
      path.resize(rows[i].depth - 1);
      std::vector<std::int64_t> values;
      values.reserve(figures_.size());
      for (const FigureSpec* const figure : figures_) {
        const auto member = figure->value;
        values.push_back(is_flat ? rows[i].own.*member : rows[i].total.*member - below[i].*member);
      }
      if (std::ranges::max(values) > 0) WriteSample(i, path, values);
      path.push_back(i);
    }
  }

  void WriteSample(std::size_t row, const std::vector<std::size_t>& path,
                   const std::vector<std::int64_t>& values) {
    std::vector<std::uint64_t> stack = {row};
    if (path.size() > internal::exporters::kMaxPprofDepth) stack.push_back(folded_id());
    for (std::size_t i = std::min(path.size(), internal::exporters::kMaxPprofDepth); i-- > 0;)
      stack.push_back(path[i]);
    pbf_writer sample(out_, Profile::kSample);
    sample.add_packed_uint64(internal::proto::pprof::Sample::kLocationId, stack.begin(),
                             stack.end());
    sample.add_packed_int64(internal::proto::pprof::Sample::kValue, values.begin(), values.end());
  }

  void WriteFrame(std::size_t id, const Row& row) {
    using internal::proto::pprof::Function;
    using internal::proto::pprof::Location;

    {
      pbf_writer location(out_, Profile::kLocation);
      location.add_uint64(Location::kId, id);
      pbf_writer line(location, Location::kLine);
      line.add_uint64(Location::kFunctionIdInLine, id);
      line.add_int64(Location::kNumberInLine, std::max(row.line, 0));
    }
    pbf_writer function(out_, Profile::kFunction);
    function.add_uint64(Function::kId, id);
    function.add_int64(Function::kName, Intern(row.name));
    function.add_int64(Function::kFile, Intern(row.file));
  }

  const ModelReport* report_;
  std::vector<std::size_t> parents_;
  std::vector<const FigureSpec*> figures_;
  StringTable strings_;
  std::string bytes_;
  pbf_writer out_;
};

}  // namespace

// Children are a message's last field, so the rows follow each other with only their lengths
// between.
std::string ToProto(const ModelReport& report) {
  const std::vector<Row>& rows = report.rows;
  const bool is_multi = internal::model::GroupsNodes(report.options.view);
  const std::uint32_t children = is_multi ? Result::kChildrenInMulti : Result::kChildren;
  const std::vector<std::size_t> parents = ParentsOf(rows, report.options.view == ModelView::kOp);
  std::vector<std::string> pieces(rows.size());
  std::vector<std::uint64_t> bytes_below(rows.size());
  for (std::size_t i = rows.size(); i-- > 0;) {
    if (is_multi) {
      WriteGroup(rows[i], pbf_writer(pieces[i]));
    } else {
      WriteNode(rows[i].nodes.at(0), rows[i].total, pbf_writer(pieces[i]));
    }
    if (i == 0) break;
    std::string head;
    protozero::write_varint(std::back_inserter(head), (children << 3U) | 2U);
    protozero::write_varint(std::back_inserter(head), pieces[i].size() + bytes_below[i]);
    pieces[i].insert(0, head);
    bytes_below[parents[i]] += pieces[i].size() + bytes_below[i];
  }
  std::string bytes;
  for (const std::string& piece : pieces) bytes += piece;
  return bytes;
}

std::string ToProto(const ModelAdvice& advice) {
  using internal::proto::tfprof::Advice;
  std::string bytes;
  pbf_writer out(bytes);
  for (const ModelAdvice::Checker& checker : advice.checkers) {
    pbf_writer entry(out, Advice::kCheckers);
    entry.add_string(MapEntry::kKey, checker.name);
    pbf_writer value(entry, MapEntry::kValue);
    for (const std::string& report : checker.reports)
      value.add_string(Advice::kReportsInChecker, ToValidUtf8(report));
  }
  return bytes;
}

std::string ToPprof(const ModelReport& report) {
  std::string packed;
  internal::base::StringSink sink(packed);
  internal::base::GzipSink gzip(sink);
  gzip.Write(PprofWriter(report).Write());
  gzip.Finish();
  return packed;
}

}  // namespace stepscope
