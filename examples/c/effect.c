/* Plays raw float32 sound through the header that effect.cpp saves:
 *   cc -O2 -I. examples/c/effect.c -lm -o play && ./play < dry.raw > wet.raw */
#include "effect.h"

#include <stdio.h>

int main(void) {
  static effect_state state;
  effect_init(&state);
  for (float sample; fread(&sample, sizeof sample, 1, stdin) == 1;) {
    effect_run(&state, &sample, &sample);
    fwrite(&sample, sizeof sample, 1, stdout);
  }
  return 0;
}
