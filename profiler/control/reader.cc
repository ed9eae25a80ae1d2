#include "profiler/control/reader.h"

#include <algorithm>
#include <utility>

#include "trace/conventions.h"

namespace stepscope::internal::profiler {

using Listed = RecordingView::Listed;

void Reader::AttachAtStart(const Recording& recording) noexcept {
  if (gave_up_) return;
  recording_ = &recording;
  from_start_ = true;
  current_ = {};
  current_.from_ticks = recording.header().first_anchor.ticks;
  earlier_loss_ = {};
  progress_.clear();
}

void Reader::Attach(const Recording& recording, Word since_ticks) {
  AttachAtStart(recording);
  from_start_ = false;
  current_ = RecordingView(recording.bytes()).Copy(since_ticks);
  // A session is as it would be alone, where a span that began before it is not recorded.
  if (wishes_.purpose == Purpose::kSession) current_.earlier = Earlier::kLeftOut;
  if (wishes_.purpose != Purpose::kDump) earlier_loss_ = current_.loss;
  for (const auto& [number, lane] : current_.lanes) {
    if (lane.chunks.empty()) continue;
    const auto& [sequence, newest] = *lane.chunks.rbegin();
    Progress& progress = progress_[number];
    for (const auto& [held, chunk] : lane.chunks) progress.events[held] = CountEvents(chunk.words);
    progress.next_sequence = sequence;
    progress.first_event = lane.chunks.begin()->second.events_before;
    progress.end_event = newest.events_before + progress.events[sequence];
  }
}

void Reader::Poll() {
  if (recording_ != nullptr) CopyNew(false);
}

// Active chunks too: that of a thread that has ended is used again without ever being sealed.
void Reader::CopyNew(bool is_last) {
  const RecordingView view(recording_->bytes());
  std::vector<Listed> chunks = view.List([&](const Listed& listed) {
    const auto progress = progress_.find(listed.lane);
    if (progress == progress_.end()) return true;
    const Progress& lane = progress->second;
    if (listed.sequence < lane.next_sequence || (lane.out_of_room && !is_last)) return false;
    return listed.sequence > lane.next_sequence || listed.sealed_at != 0 ||
           listed.block->used != lane.words_of_next;
  });
  std::map<Word, Word> newest;
  for (const Listed& listed : chunks) newest[listed.lane] = listed.sequence;
  // Oldest first: they are the next to be overwritten, and the budget goes to the earliest events.
  std::ranges::stable_sort(chunks, {}, [](const Listed& listed) { return listed.sealed_at - 1; });
  for (const Listed& listed : chunks) {
    if (progress_[listed.lane].out_of_room && listed.sequence != newest[listed.lane]) continue;
    if (std::optional<ChunkCopy> copy = view.CopyChunk(listed)) Keep(listed, std::move(*copy));
  }
}

void Reader::Keep(const Listed& listed, ChunkCopy copy) {
  Progress& progress = progress_[listed.lane];
  progress.next_sequence = listed.sequence + (copy.sealed_at != 0 ? 1 : 0);
  progress.words_of_next = copy.sealed_at != 0 ? 0 : copy.words.size();
  const Word events = CountEvents(copy.words);
  progress.end_event = std::max(progress.end_event, copy.events_before + events);
  std::map<Word, ChunkCopy>& held = current_.lanes[listed.lane].chunks;
  const auto part = held.find(listed.sequence);
  const std::size_t more_bytes =
      copy.words.size_bytes() - (part == held.end() ? 0 : part->second.words.size_bytes());
  // A quiet thread's only chunk is still active, and should not lose out to the busy ones.
  if (more_bytes > bytes_left() && copy.sealed_at != 0) progress.out_of_room = true;
  if (progress.out_of_room) return;
  held_bytes_ += more_bytes;
  held[listed.sequence] = std::move(copy);
  progress.events[listed.sequence] = events;
}

// Counts the events between and after the chunks held, and then numbers those as if there were
// none.
void Reader::CountMissed() {
  for (auto& [number, lane] : current_.lanes) {
    const Progress& progress = progress_[number];
    // To a dump, what came before its first chunk is the ring's ageing. Others never wanted it.
    const Word first = wishes_.purpose == Purpose::kDump ? progress.first_event : 0;
    Word held = 0;
    for (auto& [sequence, chunk] : lane.chunks) {
      chunk.events_before = first + held;
      held += progress.events.at(sequence);
    }
    const Word missed = progress.end_event - progress.first_event - held;
    current_.loss.buffer_full += missed;
    missed_ += missed;
    was_lapped_ = was_lapped_ || (missed != 0 && !progress.out_of_room);
    if (!progress.out_of_room && !lane.chunks.empty()) continue;
    // Those that began after all that is held may be of a later thread.
    Word held_until = 0;
    if (!lane.chunks.empty()) {
      ForEachRecord(lane.chunks.rbegin()->second.words, [&](const Word* record) {
        if (IsEvent(KindField::Of(record[0]))) held_until = std::max(held_until, record[1]);
      });
      held_until =
          std::max(held_until,
                   lane.chunks.size() < 2 ? 0 : std::next(lane.chunks.rbegin())->second.sealed_at);
    }
    current_.loss.buffer_full += std::erase_if(
        lane.open_spans, [&](const auto& open) { return open.second.start > held_until; });
  }
}

void Reader::Detach() {
  if (recording_ == nullptr) return;
  const RecordingView view(recording_->bytes());
  const base::ClockAnchor now = base::ReadAnchor(recording_->tick_source());
  view.ReadState(current_);
  if (!current_.closed) current_.last_anchor = now;
  current_.to_ticks = current_.last_anchor.ticks;
  CopyNew(true);
  view.ReadLiterals(current_);
  for (const trace::LossField& field : trace::kLossFields)
    current_.loss.*field.count -= earlier_loss_.*field.count;
  CountMissed();
  snapshots_.push_back(std::exchange(current_, {}));
  recording_ = nullptr;
}

void Reader::DetachAndBorrow() {
  if (recording_ == nullptr || !from_start_ || recording_->recycles()) return Detach();
  snapshots_.push_back(RecordingView(std::exchange(recording_, nullptr)->bytes()).Borrow());
}

void Reader::GiveUp() noexcept {
  gave_up_ = true;
  recording_ = nullptr;
  current_ = {};
  snapshots_.clear();
}

}  // namespace stepscope::internal::profiler
