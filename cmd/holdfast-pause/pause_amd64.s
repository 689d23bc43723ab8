#include "textflag.h"

#define SYS_rt_sigaction 13
#define SYS_pause 34
#define SIGCHLD 17

// A struct sigaction whose handler is SIG_IGN.
DATA ignore<>(SB)/8, $1
GLOBL ignore<>(SB), RODATA, $32

TEXT ·pause(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ $SYS_rt_sigaction, AX
	MOVQ $SIGCHLD, DI
	LEAQ ignore<>(SB), SI
	XORQ DX, DX
	MOVQ $8, R10
	SYSCALL

sleep:
	MOVQ $SYS_pause, AX
	SYSCALL
	JMP  sleep
