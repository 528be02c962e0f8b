/* Linux's only process, linked dynamically: it loads the RAM disk's module, reads 2,000 sectors, and powers off. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static _Alignas(4096) char sector[512];

int main(void) {
    syscall(SYS_finit_module, open("/brd.ko", O_RDONLY), "rd_nr=1", 0);
    mknod("/ram0", S_IFBLK | 0400, makedev(1, 0));
    /* Past the page cache, each read reaches the module. */
    int disk = open("/ram0", O_RDONLY | O_DIRECT);
    for (int i = 0; i < 2000; i++)
        read(disk, sector, sizeof sector);
    reboot(RB_POWER_OFF);
}
