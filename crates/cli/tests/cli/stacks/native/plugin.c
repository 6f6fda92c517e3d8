// A library whose one function is called NAME. Two of them have the same code at the same addresses.
static void NAME(void (*callback)(void)) {
    callback();
    __asm__ volatile("");
}

void (*const entry)(void (*)(void)) = NAME;
