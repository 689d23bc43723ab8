#include "textflag.h"

#define SYS_ppoll 73
#define SYS_rt_sigaction 134
#define SIGCHLD 17

// A struct sigaction whose handler is SIG_IGN.
DATA ignore<>(SB)/8, $1
GLOBL ignore<>(SB), RODATA, $32

TEXT ·pause(SB), NOSPLIT|NOFRAME, $0-0
	MOVD $SYS_rt_sigaction, R8
	MOVD $SIGCHLD, R0
	MOVD $ignore<>(SB), R1
	MOVD $0, R2
	MOVD $8, R3
	SVC

sleep:
	MOVD $SYS_ppoll, R8
	MOVD $0, R0
	MOVD $0, R1
	MOVD $0, R2
	MOVD $0, R3
	SVC
	B    sleep
