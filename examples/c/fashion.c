/* Classifies Fashion-MNIST's test set with the header of `fashion_mlp --c fashion.h` alone:
 *   cc -O2 -I. examples/c/fashion.c -lm -o classify
 *   zcat t10k-labels-idx1-ubyte.gz t10k-images-idx3-ubyte.gz | ./classify */
#include "fashion.h"

#include <stdio.h>

int main(void) {
  enum { count = 10000, labels_header = 8, images_header = 16 };
  static uint8_t labels[labels_header + count + images_header], pixels[28 * 28];
  static fashion_state state;
  int seen = 0, right = 0;
  fashion_init(&state);
  if (fread(labels, sizeof labels, 1, stdin) != 1) return fputs("no labels\n", stderr), 1;
  for (; seen < count && fread(pixels, sizeof pixels, 1, stdin) == 1; ++seen) {
    float logits[10];
    int best = 0;
    fashion_run(&state, pixels, logits);
    for (int i = 1; i < 10; ++i) best = logits[i] > logits[best] ? i : best;
    right += best == labels[labels_header + seen];
  }
  printf("test accuracy %.1f%%\n", 100.0 * right / count);
  return seen != count;
}
