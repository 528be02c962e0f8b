/* The rest of the guide's shell. It splits a line at `;`, and knows one program. */

long system_call(long number, const void *argument) {
    long result;
    __asm__ volatile("syscall" : "=a"(result), "+D"(number), "+S"(argument) : : "rcx", "rdx", "r8", "r9", "r10", "r11", "memory");
    return result;
}

bool starts_with(const char *text, const char *start) { return !*start || (*text == *start && starts_with(text + 1, start + 1)); }

static void print(const char *text) {
    for (; *text; text++)
        system_call(SYS_PUT, text);
}

int run_program(const char *line) {
    if (!starts_with(line, "work"))
        return 1;
    /* Long enough for the timer to interrupt ring 3. */
    __asm__ volatile("mov $250000, %%ecx; 1: dec %%ecx; jnz 1b" ::: "rcx");
    return system_call(SYS_WORK, 0);
}

void shell(void) {
    static char line[512];
    for (;;) {
        print("$ ");
        size_t length = 0;
        for (char byte; (byte = system_call(SYS_GET, 0)) != '\r';) {
            system_call(SYS_PUT, &byte);
            line[length] = byte == ';' ? 0 : byte;
            length = byte == 0x15 ? 0 : (length + 1) % sizeof line;
        }
        print("\r\n");
        line[length] = 0;
        for (size_t at = 0; at < length; at++) {
            if (line[at] == ' ')
                continue;
            execute(&line[at]);
            while (line[at])
                at++;
        }
    }
}
