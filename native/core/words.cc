#include "core/words.h"

#include <algorithm>

#include "core/device.h"
#include "core/transfer.h"

namespace pinring {
namespace {

void issue(Stream& stream, StreamHandle handle, const std::vector<Word>& words) {
  WordOp ops[kMaxWordOps];
  std::transform(words.begin(), words.end(), ops, [](const Word& word) { return word.op; });
  stream.device.driver().wordOps(ops, words.size(), handle);
}

bool tryPark(Stream& stream, StreamHandle handle, const std::vector<Word>& words, const std::shared_ptr<Owner>& owner) {
  Parking::Park park{std::make_shared<Mark>(stream, false), {}, owner};
  std::copy_if(words.begin(), words.end(), std::back_inserter(park.words), [](auto& word) { return word.op.compare; });
  MarkPtr passed = park.passed;
  if (!stream.device.parking.tryPark(stream, std::move(park))) return false;
  try {
    issue(stream, handle, words);
  } catch (const Error&) {
    stream.device.parking.cancelLatest(stream);
    throw;
  }
  try {
    passed->record(handle);
  } catch (const Error&) {
    // The stream is parked all the same, and must be counted so until it is idle.
    spawn("pinring chore", [passed, handle] { passed->finishWithoutEvent(handle); });
  }
  return true;
}

// Does a wait on the helper thread, for when parking one more stream in the driver could stop the whole device.
void poll(Stream& stream, StreamHandle handle, const Word& word, const Owner& owner) {
  auto scratch = word.host ? nullptr : stream.device.staging.takeWord();
  Word seen{word.op, word.host ? word.host : scratch->host};
  drain(stream, handle);
  for (Backoff backoff; !owner.isGone(); backoff.pause()) {
    if (scratch) {
      stream.device.driver().copy(scratch->address, word.op.address, word.op.bytes, handle);
      drain(stream, handle);
    }
    if (isSatisfied(word.op, loadHostWord(seen))) return;
    stream.device.checkFault();
  }
}

void enqueueBatch(Stream& stream, std::vector<Word> words, const std::shared_ptr<Owner>& owner) {
  auto entries = static_cast<unsigned>(words.size() / 32 + 2);
  if (std::none_of(words.begin(), words.end(), [](auto& word) { return word.op.compare; })) {
    return stream.submit(entries, [&stream, words](StreamHandle handle) { issue(stream, handle, words); });
  }
  // Whoever needs this stream's earlier work must not have to wait for the word as well.
  if (stream.tracked) stream.markAt(stream.position());
  auto batch = std::make_shared<std::vector<Word>>(std::move(words));
  auto inDriver = [&stream, batch, owner](StreamHandle handle) { return tryPark(stream, handle, *batch, owner); };
  stream.submitOr(entries, inDriver, [&stream, batch, owner](StreamHandle handle) {
    for (const Word& word : *batch) {
      if (word.op.compare) {
        poll(stream, handle, word, *owner);
      } else {
        issue(stream, handle, {word});
      }
    }
    drain(stream, handle);
  });
}

}  // namespace

void enqueueWords(Stream& stream, const std::vector<Word>& words, const std::shared_ptr<Owner>& owner) {
  for (std::size_t at = 0; at < words.size(); at += kMaxWordOps) {
    auto begin = words.begin() + at;
    enqueueBatch(stream, {begin, begin + std::min(kMaxWordOps, words.size() - at)}, owner);
  }
}

}  // namespace pinring
