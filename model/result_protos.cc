// Reports as tfprof's result messages and as pprof's Profile.
#include <algorithm>
#include <iterator>

#include <protozero/pbf_writer.hpp>

#include "base/invalid_argument.h"
#include "base/text.h"
#include "exporters/pprof_writer.h"
#include "model/figures.h"
#include "model/options.h"
#include "proto/map_entry.h"
#include "proto/tensor_shape_fields.h"

namespace stepscope {
namespace {

using internal::base::ToValidUtf8;
using internal::exporters::PprofWriter;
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

std::vector<const FigureSpec*> FiguresForPprof(const ModelOptions& options) {
  std::vector<const FigureSpec*> figures;
  for (const FigureSpec& figure : kFigures) {
    if (internal::model::Selects(options, figure.option)) figures.push_back(&figure);
  }
  if (figures.empty())
    throw internal::base::InvalidArgument(
        "pprof needs a figure in 'select', such as micros or params");
  return figures;
}

// A row's sample holds what the rows shown below it do not.
void AddRowSamples(const ModelReport& report, const std::vector<const FigureSpec*>& figures,
                   PprofWriter& out) {
  const std::vector<Row>& rows = report.rows;
  const std::vector<std::size_t> parents = ParentsOf(rows, false);
  const bool is_flat = report.options.view == ModelView::kOp;
  std::vector<ModelFigures> below(rows.size());
  for (std::size_t i = 1; i < rows.size(); ++i) below[parents[i]] += rows[i].total;
  std::vector<PprofWriter::StackId> stacks(rows.size(), PprofWriter::kEmptyStack);
  std::vector<std::int64_t> values;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    const Row& row = rows[i];
    stacks[i] =
        out.Push(stacks[parents[i]], {.function = row.name, .file = row.file, .line = row.line});
    values.clear();
    for (const FigureSpec* const figure : figures) {
      const auto member = figure->value;
      values.push_back(is_flat ? row.own.*member : row.total.*member - below[i].*member);
    }
    if (std::ranges::max(values) > 0) out.AddSample(stacks[i], values);
  }
}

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
  constexpr std::string_view kUnits[] = {"count", "microseconds", "bytes"};
  const std::vector<const FigureSpec*> figures = FiguresForPprof(report.options);
  std::string packed;
  internal::base::StringSink sink(packed);
  PprofWriter out(sink, "(deeper rows)");
  for (const FigureSpec* const figure : figures)
    out.AddSampleType(figure->option, kUnits[static_cast<std::size_t>(figure->unit)]);
  AddRowSamples(report, figures, out);
  for (const std::string& warning : report.warnings) out.AddComment(warning);
  out.Finish();
  return packed;
}

}  // namespace stepscope
