#include "core/poll.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <time.h>
#endif

#define SPIN_SECONDS 0.002
#define LONGEST_NAP_SECONDS 0.001

void vg_nap(double seconds) {
#ifdef _WIN32
  // Sleep() takes up to 16 ms. Windows 10 has finer timers.
  const DWORD high_resolution = 2;
  const LARGE_INTEGER from_now = {.QuadPart = (LONGLONG)(-1e7 * seconds)};
  HANDLE timer = CreateWaitableTimerExW(NULL, NULL, high_resolution, TIMER_ALL_ACCESS);
  if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE)) {
    WaitForSingleObject(timer, INFINITE);
  } else {
    Sleep(1);
  }
  if (timer) CloseHandle(timer);
#else
  nanosleep(&(struct timespec){0, (long)(1e9 * seconds)}, NULL);
#endif
}

// Naps are a small part of the time so far, and so is the delay.
void vg_poll(bool (*is_over)(void *), void *data, double seconds) {
  if (is_over(data) || seconds <= 0) return;
  const double began = vg_seconds();
  do {
    const double waited = vg_seconds() - began, pause = waited / 128;
    if (waited >= seconds) return;
    if (waited > SPIN_SECONDS) vg_nap(pause < LONGEST_NAP_SECONDS ? pause : LONGEST_NAP_SECONDS);
  } while (!is_over(data));
}
