// Ending the process without a hang or a crash, whatever is in flight. Any thread.
#pragma once

namespace pinring {

// Stops pinring's threads, satisfies parked waits, and gives the devices a short time to go quiet.
void prepareExit(int status);
// For when exit is about to free memory or unload libraries: if something still runs, ends the process here.
void exitNowIfBusy();
// Makes exit() call both. Handlers run newest first, so call it again after opening a library that has its own.
void hookExit();

}  // namespace pinring
