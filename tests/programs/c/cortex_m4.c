/* What a Cortex-M4 needs before the C library's own start: its vectors, and its FPU turned on. */
extern void _start(void);

static void reset(void) {
  *(volatile unsigned*)0xE000ED88 |= 0xFu << 20;
  __asm__ volatile("dsb; isb");
  _start();
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20400000, reset};
