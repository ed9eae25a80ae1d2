/* Records a few steps from C, saves the trace, and prints a metric. Usage: c_example TRACE */
#include <stdio.h>

#include <stepscope/c_api.h>

static int Failed(stepscope_status status) {
  if (status != STEPSCOPE_OK) fprintf(stderr, "c_example: %s\n", stepscope_last_error());
  return status != STEPSCOPE_OK;
}

static void Work(const stepscope_cell* rows_done) {
  for (int i = 0; i < 5; ++i) {
    stepscope_step step = stepscope_step_begin("train", i);
    stepscope_span span = stepscope_span_begin("forward");
    stepscope_span_arg_int(&span, "rows", 32);
    stepscope_counter_increase(rows_done, 32);
    stepscope_span_end(&span);
    stepscope_step_end(&step);
  }
}

int main(int argc, char** argv) {
  stepscope_metric* rows = NULL;
  stepscope_cell* rows_done = NULL;
  stepscope_trace* trace = NULL;
  stepscope_buffer text = {NULL, 0};

  int failed = Failed(stepscope_counter_create("/app/rows", "Rows done.", NULL, 0, &rows)) ||
               Failed(stepscope_metric_cell(rows, NULL, 0, &rows_done)) ||
               Failed(stepscope_start(NULL));
  if (!failed) {
    Work(rows_done);
    failed = Failed(stepscope_stop(&trace)) ||
             Failed(stepscope_trace_save(trace, argc > 1 ? argv[1] : "run.json")) ||
             Failed(stepscope_metrics_prometheus(&text));
  }
  if (!failed) fputs(text.data, stdout);

  stepscope_buffer_free(&text);
  stepscope_trace_free(trace);
  stepscope_cell_free(rows_done);
  stepscope_metric_free(rows);
  return failed;
}
