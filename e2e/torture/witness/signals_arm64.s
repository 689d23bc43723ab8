#include "go_asm.h"
#include "textflag.h"

// The kernel calls this with the siginfo in R1, where write wants it.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVD ·signalPipe(SB), R0
	MOVD $const_infoSize, R2
	MOVD $64, R8 // write
	SVC
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVD $handler<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
