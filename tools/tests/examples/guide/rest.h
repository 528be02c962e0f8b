/* What the guide's code takes the rest of a kernel to have. */
#include <guprof.h>

#define MAX_CPUS 3
#define CPU_USER_RSP 8
#define CPU_KERNEL_RSP 16

#ifndef __ASSEMBLER__
#ifdef __cplusplus
extern "C" {
#endif

enum { SYS_GET, SYS_PUT, SYS_WORK, SYS_KGMON };

struct cpu {
    uint64_t index, user_rsp, kernel_rsp, profiler_word;
};

struct thread {
    void *stack_pointer;
    struct guprof_thread profile;
};

void check(guprof_failure failure);
void work(void);
void uart_put(char byte);
int uart_poll(void);
bool copy_string_from_user(char *to, const char *from, size_t bytes);
void switch_stacks(void **save, void *load);
void kick_other_cpus(void);
unsigned count_cpus(void);
void start_other_cpus(unsigned count);
void enable_interrupts(void);
void end_interrupt(void);

/* In user space. */
bool starts_with(const char *text, const char *start);
long system_call(long number, const void *argument);
int run_program(const char *line);

/* In the guide. */
void profile_work(void);
int execute(const char *line);
long sys_kgmon(const char *user_line);
void wait_for_tick(void);
void switch_to(struct thread *from, struct thread *to);
void start_first_cpu(void);
void start_other_cpu(unsigned index);
void handle_kick(void);

#ifdef __cplusplus
}
#endif
#endif
