#include "sampling/repair.h"

#include <errno.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "platform/seconds.h"
#include "sampling/procfs.h"

/* The kernel restarts a call with this result, unless a handler runs: then the call fails with EINTR. */
enum { RESTART_UNLESS_HANDLED = -514 };
enum { SYSCALL_BYTES = 2, MEMORY_DEVICES = 1, IO_URING_ENTER = 426, EPOLL_PWAIT2 = 441 };

static bool can_restart(uint64_t number) {
    static const uint16_t numbers[] = {
        SYS_epoll_wait, SYS_epoll_pwait, EPOLL_PWAIT2, SYS_rt_sigtimedwait, SYS_semop,    SYS_semtimedop,
        SYS_read,       SYS_readv,       SYS_recvfrom, SYS_recvmsg,         SYS_recvmmsg, SYS_io_getevents,
        SYS_write,      SYS_writev,      SYS_sendto,   SYS_sendmsg,         SYS_sendmmsg, IO_URING_ENTER,
        SYS_accept,     SYS_accept4,     SYS_connect,  SYS_sendfile,        SYS_splice,
    };
    for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++)
        if (numbers[index] == number)
            return true;
    return false;
}

static void begin(rb_thread *thread, const rb_registers *interrupted, rb_registers call) {
    thread->continuation.is_active = true;
    thread->continuation.interrupted = *interrupted;
    call.rip -= SYSCALL_BYTES;
    call.rax = call.orig_rax;
    call.orig_rax = (uint64_t)-1;
    rb_set_registers(thread->id, &call);
}

/* A wait that began anew at every stop might never time out. */
static void continue_wait(rb_thread *thread, const rb_registers *registers) {
    rb_continuation *continuation = &thread->continuation;
    double now = rb_monotonic_seconds();
    if (!continuation->deadline)
        continuation->deadline = now + 1e-3 * (int)registers->r10;
    rb_registers call = *registers;
    call.r10 = (uint64_t)fmax(ceil(1e3 * (continuation->deadline - now)), 0);
    continuation->piece_bytes = 0;
    begin(thread, registers, call);
}

static struct iovec after(struct iovec buffer, uint64_t done) {
    return (struct iovec){(char *)buffer.iov_base + done, done < buffer.iov_len ? buffer.iov_len - done : 0};
}

/* Finds the rest of the first buffer in a list that has not been transferred whole. */
static struct iovec next_in_list(const rb_space *space, uint64_t list, uint64_t count, uint64_t done) {
    struct iovec buffer;
    for (; count-- && rb_read_memory(space, list, &buffer, sizeof buffer); list += sizeof buffer) {
        if (done < buffer.iov_len)
            return after(buffer, done);
        done -= buffer.iov_len;
    }
    return (struct iovec){0};
}

/* Turns `call` into one that transfers the next piece, and returns its size; or 0, if the call is over. */
static uint64_t next_piece(const rb_thread *thread, rb_registers *call) {
    uint64_t done = call->rax, number = call->orig_rax;
    if (number == SYS_getrandom) {
        call->rdi += done;
        return call->rsi -= done;
    }
    struct iovec piece = after((struct iovec){(void *)call->rsi, call->rdx}, done);
    struct msghdr message;
    if (number == SYS_writev) {
        piece = next_in_list(thread->space, call->rsi, call->rdx, done);
        call->orig_rax = SYS_write;
    } else if (number == SYS_sendmsg && rb_read_memory(thread->space, call->rsi, &message, sizeof message)) {
        piece = next_in_list(thread->space, (uint64_t)message.msg_iov, message.msg_iovlen, done);
        call->orig_rax = SYS_sendto, call->r10 = call->rdx, call->r8 = call->r9 = 0;
    } else if (number != SYS_write && number != SYS_sendto && number != SYS_read &&
               !(number == SYS_recvfrom && (call->r10 & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL)) {
        return 0;
    }
    /* A stop never shortens a transfer to a file, or a read other than from /dev/zero and its like. */
    struct stat file;
    if (!piece.iov_len || !rb_stat_descriptor(thread->id, (int)call->rdi, &file) || S_ISREG(file.st_mode))
        return 0;
    if (number == SYS_read && !(S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES))
        return 0;
    call->rsi = (uint64_t)piece.iov_base;
    return call->rdx = piece.iov_len;
}

static void continue_transfer(rb_thread *thread, const rb_registers *registers) {
    rb_registers call = *registers;
    if ((thread->continuation.piece_bytes = next_piece(thread, &call)))
        begin(thread, registers, call);
}

/* `int 0x80` has other numbers for its calls. */
static bool follows_syscall_instruction(const rb_thread *thread, const rb_registers *registers) {
    uint8_t code[SYSCALL_BYTES];
    return rb_read_memory(thread->space, registers->rip - SYSCALL_BYTES, code, sizeof code) &&
           code[0] == 0x0f && code[1] == 0x05;
}

void rb_repair_call(rb_thread *thread) {
    rb_registers registers;
    if (!rb_get_registers(thread->id, &registers) || (int64_t)registers.orig_rax < 0 ||
        !follows_syscall_instruction(thread, &registers))
        return;
    uint64_t number = registers.orig_rax;
    if ((int64_t)registers.rax > 0) {
        continue_transfer(thread, &registers);
    } else if ((int64_t)registers.rax == -EINTR && can_restart(number)) {
        bool is_timed = (number == SYS_epoll_wait || number == SYS_epoll_pwait) && (int)registers.r10 > 0;
        if (is_timed && !rb_program.is_detaching) {
            continue_wait(thread, &registers);
        } else {
            registers.rax = (uint64_t)RESTART_UNLESS_HANDLED;
            rb_set_registers(thread->id, &registers);
        }
    }
}

/* If this piece was cut short, the repair at the next stop takes it from there. That stop is asked for, since
 * another thread may take the signal that was the cause. */
static void end_piece(rb_thread *thread, int64_t result) {
    rb_continuation *continuation = &thread->continuation;
    rb_registers registers = continuation->interrupted;
    if (!continuation->piece_bytes)
        registers.rax = (uint64_t)result;
    else if (result > 0)
        registers.rax += (uint64_t)result;
    if (result == -EINTR)
        thread->is_interrupted = true;
    else
        continuation->deadline = 0;
    continuation->is_active = false;
    rb_set_registers(thread->id, &registers);
    if (result > 0 && (uint64_t)result == continuation->piece_bytes)
        continue_transfer(thread, &registers);
}

bool rb_follow_call(rb_thread *thread) {
    rb_registers registers;
    if (!rb_get_registers(thread->id, &registers) || (int64_t)registers.rax == -ENOSYS)
        return false; /* The call is only being entered. */
    if (thread->continuation.is_active) {
        end_piece(thread, (int64_t)registers.rax);
        return false;
    }
    return registers.orig_rax == SYS_mmap && (int64_t)registers.rax > 0 && registers.rdx & PROT_EXEC &&
           !(registers.r10 & MAP_ANONYMOUS);
}

void rb_abandon_continuation(rb_thread *thread) {
    if (thread->continuation.is_active)
        rb_set_registers(thread->id, &thread->continuation.interrupted);
    thread->continuation.is_active = false;
}
