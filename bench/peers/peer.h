// The command line, tuning, sampling and output of the C++ peers. peer.py does the same for the Python ones.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

namespace peer {

constexpr long kMinChunks = 32;

struct Options {
  std::vector<std::size_t> bytes;
  double seconds = 0.1;
  int samples = 5;
  bool fill = false, both = false;
};

struct Setting {
  std::string name;
  std::function<double(long chunks)> run;  // returns the seconds that the chunks took, draining included
};

// Any thread. Runs no destructors, because other threads may still be using what they would free.
[[noreturn]] inline void fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(1);
}

inline double nowSeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline Options parse(int argc, char** argv) {
  const char* usage = "usage: --bytes N,N (multiples of 16, up to 1 GiB) [--seconds S] [--samples N] [--fill] [--both]";
  Options options;
  for (int i = 1; i < argc; i++) {
    const std::string flag = argv[i];
    const bool hasValue = i + 1 < argc;
    if (flag == "--fill") {
      options.fill = true;
    } else if (flag == "--both") {
      options.both = true;
    } else if (flag == "--seconds" && hasValue) {
      options.seconds = std::atof(argv[++i]);
    } else if (flag == "--samples" && hasValue) {
      options.samples = std::atoi(argv[++i]);
    } else if (flag == "--bytes" && hasValue) {
      std::istringstream list(argv[++i]);
      for (std::string item; std::getline(list, item, ',');) {
        const long bytes = std::atol(item.c_str());
        if (bytes <= 0 || bytes > 1 << 30 || bytes % 16 != 0) fail(usage);
        options.bytes.push_back(bytes);
      }
    } else {
      fail(usage);
    }
  }
  if (options.bytes.empty() || !(options.seconds > 0) || options.samples < 1) fail(usage);
  return options;
}

// Seconds a chunk, from a run of about `seconds`. The shorter runs that find its length also warm it up.
inline double trial(const Setting& setting, double seconds) {
  setting.run(kMinChunks);
  for (long chunks = kMinChunks;;) {
    const double took = setting.run(chunks);
    if (took >= seconds * 0.7) return took / chunks;
    chunks = static_cast<long>(chunks * std::min(seconds / took, 16.0));
  }
}

// Each setting's name, and its microseconds a chunk.
using Tried = std::vector<std::pair<std::string, double>>;

inline std::string resultLine(const std::string& name, const Options& options, std::size_t bytes, const Tried& tried,
                              const std::string& setting, const std::vector<double>& samplesUs) {
  std::ostringstream line;
  line << std::boolalpha << R"({"peer":")" << name << R"(","bytes":)" << bytes << R"(,"fill":)" << options.fill;
  line << R"(,"tried":{)";
  for (std::size_t i = 0; i < tried.size(); i++)
    line << (i ? ",\"" : "\"") << tried[i].first << "\":" << tried[i].second;
  line << R"(},"setting":")" << setting << R"(","usPerChunk":[)";
  for (std::size_t i = 0; i < samplesUs.size(); i++) line << (i ? "," : "") << samplesUs[i];
  return line.str() + "]}";
}

// Tries each setting, samples the best, and returns the line to print.
inline std::string measure(const std::string& name, const Options& options, std::size_t bytes,
                           const std::vector<Setting>& settings) {
  Tried tried;
  std::size_t best = 0;
  for (const Setting& setting : settings) {
    tried.emplace_back(setting.name, trial(setting, options.seconds * 0.4) * 1e6);
    if (tried.back().second < tried[best].second) best = tried.size() - 1;
  }
  const long chunks = std::max(2 * kMinChunks, static_cast<long>(options.seconds * 1e6 / tried[best].second));
  std::vector<double> samplesUs(options.samples);
  for (double& us : samplesUs) us = settings[best].run(chunks) / chunks * 1e6;
  return resultLine(name, options, bytes, tried, settings[best].name, samplesUs);
}

inline void print(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

}  // namespace peer
