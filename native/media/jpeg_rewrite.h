// Writes a JPEG file's picture again, with no loss, in the plainest form that there is: baseline, with one scan, the
// standard's tables and nothing else. It serves three ends.
// - Libraries differ in the quirks that they bear, and all of them read this form.
// - Only reading every code tells whether a file with no end marker is whole.
// - A library holds all of a progressive picture's coefficients, at two bytes each. This holds one row of blocks.
#pragma once

#include "media/jpeg_file.h"

namespace pinring::jpeg {

// Both take a file that has been parsed to its end. The result is parsed too. Any thread.
File rewrite(const File&);
// The quick way, which keeps the file's tables and copies its scan. It is for a file that canKeepScan().
File rewriteHeader(const File&);

// Webcams leave stray bytes before their restart markers, which only reading the codes can find.
inline bool canKeepScan(const File& file) {
  return file.hasOneScan() && !file.hasDataQuirk && file.scans[0].restartInterval == 0;
}

}  // namespace pinring::jpeg
