/* The part of guprof.h for -DGUPROF_OFF. Arguments are type-checked and never evaluated, so nothing is left of what
 * only they refer to, at any level of optimisation. */

#define GUPROF_ENABLED 0

#define GUPROF_UNUSED_(value) ((void)sizeof(value))
#define GUPROF_GIVE_(type, result) __extension__({ (type)(result); })
#define GUPROF_REFUSE_ GUPROF_GIVE_(guprof_failure, "profiling is not configured in this kernel; drop -DGUPROF_OFF")

/* Never defined: it only checks the arguments of the macro below. */
guprof_failure guprof_start_with(const struct guprof_options *options, uint32_t flags);

#define guprof_init(...) (GUPROF_UNUSED_((__VA_ARGS__)), GUPROF_GIVE_(guprof_failure, 0))
#define guprof_set_tsc_hz(hz) GUPROF_UNUSED_(hz)
#define guprof_set_counter(unit, bits, read) (GUPROF_UNUSED_((uintptr_t)(unit) + (bits)), GUPROF_UNUSED_((read)()))
#define guprof_forget_text(start, bytes) (GUPROF_UNUSED_((uintptr_t)(start)), GUPROF_UNUSED_(bytes), GUPROF_GIVE_(guprof_failure, 0))
#define guprof_start(...) (GUPROF_UNUSED_((__VA_ARGS__)), GUPROF_REFUSE_)
#define guprof_start_with(...) (GUPROF_UNUSED_(guprof_start_with(__VA_ARGS__)), GUPROF_REFUSE_)
#define guprof_halt() GUPROF_REFUSE_
#define guprof_reset() GUPROF_REFUSE_
#define guprof_state() GUPROF_HALTED
#define guprof_freeze_trace() ((void)0)
#define guprof_dump(...) (GUPROF_UNUSED_((__VA_ARGS__)), GUPROF_REFUSE_)
#define guprof_rescue(...) GUPROF_UNUSED_((__VA_ARGS__))
#define guprof_kgmon(arguments, ...) (GUPROF_UNUSED_(arguments), GUPROF_UNUSED_((__VA_ARGS__)), GUPROF_GIVE_(int, 20))
#define guprof_serve(...) GUPROF_UNUSED_((__VA_ARGS__))
#define guprof_serial_open(port, base, baud) (GUPROF_UNUSED_(port), GUPROF_UNUSED_((base) + (baud)), GUPROF_REFUSE_)
#define guprof_sample(rip, cs) GUPROF_UNUSED_((rip) + (cs))
#define guprof_attach_cpu(index) GUPROF_UNUSED_(index)
#define guprof_set_cpu_count(count) GUPROF_UNUSED_(count)
#define guprof_detach_cpu() ((void)0)
#define guprof_rendezvous() ((void)0)
#define guprof_name_thread(thread, name) (GUPROF_UNUSED_(thread), GUPROF_UNUSED_((uintptr_t)(name)))
#define guprof_set_stack(thread, start, bytes) (GUPROF_UNUSED_(thread), GUPROF_UNUSED_((uintptr_t)(start) + (bytes)))

#define GUPROF_MARK(name) ((void)0)
#define GUPROF_IDLE(...)                                                                                               \
    do {                                                                                                               \
        __VA_ARGS__;                                                                                                   \
    } while (0)
#define GUPROF_SWITCH(from, to) (GUPROF_UNUSED_(from), GUPROF_UNUSED_(to))
#define GUPROF_WAKE(thread) GUPROF_UNUSED_(thread)
#define GUPROF_INTERRUPTS_OFF() ((void)0)
#define GUPROF_INTERRUPTS_ON() ((void)0)
#define GUPROF_LOCK_WAIT(lock, name) (GUPROF_UNUSED_((uintptr_t)(lock)), GUPROF_UNUSED_((uintptr_t)(name)))
#define GUPROF_LOCK_ACQUIRED(lock, name) GUPROF_LOCK_WAIT(lock, name)
#define GUPROF_LOCK_RELEASED(lock) GUPROF_UNUSED_((uintptr_t)(lock))
