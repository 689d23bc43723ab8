#include "go_asm.h"
#include "textflag.h"

// The kernel calls this with the siginfo in SI, where write wants it.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·signalPipe(SB), DI
	MOVQ $const_infoSize, DX
	MOVQ $1, AX // write
	SYSCALL
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	LEAQ handler<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
