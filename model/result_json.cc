// Streams its JSON, because a tree of any depth must be written without recursion.
#include "exporters/json_writer.h"
#include "model/figures.h"

namespace stepscope {
namespace {

using internal::exporters::JsonWriter;

void WriteStrings(JsonWriter& out, const std::vector<std::string>& texts) {
  out.List(texts, [&](const std::string& text) { out.String(text); });
}

void WriteShape(JsonWriter& out, const Shape& shape) {
  if (shape.empty()) {
    out.Raw("null");
  } else {
    out.List(shape, [&](std::int64_t size) { out.Integer(size); });
  }
}

void WriteFigures(JsonWriter& out, std::string_view prefix, const ModelFigures& figures) {
  const auto key = [&](std::string_view name) -> JsonWriter& {
    return out.Raw(",\"").Raw(prefix).Raw(name).Raw("\":");
  };
  for (const internal::model::FigureSpec& figure : internal::model::kFigures)
    key(figure.field).Integer(figures.*figure.value);
  key("run_count").Integer(figures.run_count);
  key("definition_count").Integer(figures.definition_count);
  if (figures.timed_micros == 0) return;
  key("gflops_per_second").Double(figures.gflops_per_second());
  key("gigabytes_per_second").Double(figures.gigabytes_per_second());
}

void WriteDetails(JsonWriter& out, const ModelReport::Node& node) {
  WriteStrings(out.Raw(R"(,"device":)").String(node.device).Raw(R"(,"op_types":)"), node.types);
  WriteShape(out.Raw(R"(,"shape":)"), node.shape);
  out.Raw(R"(,"input_shapes":)").List(node.input_shapes, [&](const Shape& shape) {
    WriteShape(out, shape);
  });
}

// Leaves the row's list of children open.
void BeginRow(JsonWriter& out, const ModelReport::Row& row, ModelView view) {
  out.Raw("\n{\"name\":").String(row.name);
  out.Raw(R"(,"accounted":)").Raw(row.accounted ? "true" : "false");
  if (view == ModelView::kCode && row.depth > 0) {
    out.Raw(R"(,"file":)").String(row.file).Raw(R"(,"line":)").Integer(row.line);
    out.Raw(R"(,"function":)").String(row.function);
  }
  WriteFigures(out, "", row.own);
  WriteFigures(out, "total_", row.total);
  if (internal::model::GroupsNodes(view)) {
    out.Raw(R"(,"graph_nodes":)").List(row.nodes, [&](const ModelReport::Node& node) {
      WriteFigures(out.Raw(R"({"name":)").String(node.name), "", node.figures);
      WriteDetails(out, node);
      out.Raw("}");
    });
  } else {
    WriteDetails(out, row.nodes.at(0));
  }
  out.Raw(R"(,"children":[)");
}

template <typename Write>
std::string Document(const std::vector<std::string>& warnings, const Write& write) {
  std::string json;
  internal::base::StringSink sink(json);
  JsonWriter out(sink);
  write(out.Raw("{"));
  WriteStrings(out.Raw(",\n\"warnings\":"), warnings);
  out.Raw("}\n").Flush();
  return json;
}

}  // namespace

std::string ToJson(const ModelReport& report) {
  return Document(report.warnings, [&](JsonWriter& out) {
    out.Raw(R"("view":)").String(NameOf(report.options.view));
    out.Raw(R"(,"step":)").Integer(report.options.step);
    out.Raw(R"(,"total_params":)").Integer(report.total().parameters);
    out.Raw(R"(,"total_float_ops":)").Integer(report.total().float_ops);
    out.Raw(R"(,"total_exec_micros":)").Integer(report.total().exec_micros);
    out.Raw(R"(,"total_requested_bytes":)").Integer(report.total().requested_bytes);
    out.Raw(",\n\"uncounted\":").List(report.uncounted, [&](const auto& type) {
      out.Raw(R"({"op":)").String(type.op).Raw(R"(,"reason":)").String(type.reason);
      out.Raw(R"(,"nodes":)").Integer(type.nodes).Raw("}");
    });
    out.Raw(",\n\"root\":");
    std::size_t open = 0;
    for (const ModelReport::Row& row : report.rows) {
      for (; open > row.depth; --open) out.Raw(open == row.depth + 1 ? "]}," : "]}");
      BeginRow(out, row, report.options.view);
      ++open;
    }
    for (; open > 0; --open) out.Raw("]}");
  });
}

std::string ToJson(const ModelAdvice& advice) {
  return Document(advice.warnings, [&](JsonWriter& out) {
    out.Raw(R"("checkers":)").List(advice.checkers, [&](const ModelAdvice::Checker& checker) {
      WriteStrings(out.Raw("\n{\"name\":").String(checker.name).Raw(R"(,"reports":)"),
                   checker.reports);
      out.Raw("}");
    });
  });
}

}  // namespace stepscope
