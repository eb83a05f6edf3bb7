/* Runs code that uses AMX, without changing the calling process.
 *
 * Linux grants the tile registers to a whole process and never takes them back. From then on it refuses
 * every alternate signal stack that cannot hold them, such as one of the traditional 8 KiB. So the
 * permission goes to a short-lived child that shares the caller's memory. */
#ifndef ROOFBENCH_CEILINGS_TILES_H
#define ROOFBENCH_CEILINGS_TILES_H

/* The child has the calling thread's affinity and thread-local storage, 64 KiB of stack and no signals. The
 * thread sleeps until `function` returns. Gives 0, or an errno value if the function did not run to its end.
 */
int rb_call_with_tiles(void (*function)(void *), void *argument);

#endif
