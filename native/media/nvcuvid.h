// The parts of libnvcuvid's interface that pinring uses. test/media/nvcuvid.cc holds them to NVIDIA's headers.
#pragma once

namespace pinring::nvcuvid {

enum Codec { kH264 = 4, kHevc = 8, kVp9 = 10, kAv1 = 11 };
enum Chroma { kMonochrome, k420, k422, k444 };
enum SurfaceFormat { kNv12, kP016, kYuv444, kYuv444Wide };
enum Status { kInProgress = 1, kDamaged = 8, kConcealed = 9 };
enum PacketFlags { kEndOfStream = 1, kHasTimestamp = 2 };
enum CreationFlags { kPreferEngines = 4 };

// CUVIDDECODECAPS
struct Capabilities {
  int codec, chroma;
  unsigned extraBits, reserved[3];
  unsigned char isSupported, engines;
  unsigned short surfaceFormats;
  unsigned maxWidth, maxHeight, maxMacroblocks;
  unsigned short minWidth, minHeight;
  unsigned unused[11];
};

// CUVIDEOFORMAT
struct Format {
  int codec;
  unsigned frameRate[2];
  unsigned char isProgressive, extraBits, extraChromaBits, minSurfaces;
  unsigned codedWidth, codedHeight;
  int left, top, right, bottom;  // of the part that is shown
  int chroma;
  unsigned unused[5];
};

// CUVIDDECODECREATEINFO
struct DecoderSettings {
  unsigned long width, height, surfaces;
  int codec, chroma;
  unsigned long flags, extraBits, isIntraOnly, maxWidth, maxHeight, reserved;
  short displayArea[4];
  int surfaceFormat, deinterlacing;
  unsigned long targetWidth, targetHeight, mappedSurfaces;
  unsigned long unused[7];
};

// CUVIDPARSERDISPINFO
struct Display {
  int surface, isProgressive, isTopFieldFirst, repeatedFields;
  long long timestamp;
};

// CUVIDPARSERPARAMS. A callback returns 0 if it failed.
struct ParserSettings {
  int codec;
  unsigned surfaces, clockRate, errorThreshold, displayDelay, reserved[5];
  void* owner;
  int (*onSequence)(void*, Format*);
  int (*onPicture)(void*, void* picture);
  int (*onDisplay)(void*, Display*);
  void* unused[8];
};

// CUVIDSOURCEDATAPACKET
struct Packet {
  unsigned long flags, size;
  const unsigned char* bytes;
  long long timestamp;
};

// CUVIDPROCPARAMS
struct MapSettings {
  int isProgressive, isSecondField, isTopFieldFirst, isUnpairedField;
  unsigned long long reserved[5];
  void* stream;
  unsigned long long unused[25];
};

// CUVIDGETDECODESTATUS
struct DecodeStatus {
  int status;
  unsigned reserved[31];
  void* unused[8];
};

}  // namespace pinring::nvcuvid
