//go:build !purego

// This follows symbols.go, whose names it uses. The compiler cannot keep the range decoder in registers from one
// symbol to the next, nor load both children of a node before its bit is known.

#include "textflag.h"
#include "go_asm.h"

#define WIDTH  R8
#define CODE   R9
#define INPUT  R10 // rangeDecoder.at
#define D      R11
#define AT     R12
#define WINDOW R14
#define MODEL  DI
#define NODE   SI
#define ODDS   AX  // the probability of the next bit

#define ALL (decoder_model)

#define REFILL \
	CMPL    WIDTH, $0x01000000; \
	JAE     7(PC);              \
	MOVWLZX INPUT, BX;          \
	ADDQ    decoder_in(D), BX;  \
	SHLL    $8, CODE;           \
	SHLL    $8, WIDTH;          \
	MOVB    (BX), CODE;         \
	INCQ    INPUT

// BOUND is followed by a JAE to ONE, and by ZERO.
#define BOUND(p) \
	REFILL;            \
	MOVWLZX p, ODDS;   \
	MOVL    WIDTH, BX; \
	SHRL    $11, BX;   \
	IMULL   ODDS, BX;  \
	CMPL    CODE, BX

#define ZERO(p) \
	MOVL BX, WIDTH;       \
	LEAL -2017(ODDS), BX; \
	ADAPT(p)

#define ONE(p) \
	SUBL BX, WIDTH; \
	SUBL BX, CODE;  \
	MOVL ODDS, BX;  \
	ADAPT(p)

// ADAPT takes in BX the probability, less 2017 after a zero.
#define ADAPT(p) \
	SARL $5, BX;   \
	SUBL BX, ODDS; \
	MOVW ODDS, p

// BIT decodes without a branch. It sets the carry for a zero, and BX for ADAPT.
#define BIT \
	REFILL;                  \
	MOVL    WIDTH, BX;       \
	SHRL    $11, WIDTH;      \
	IMULL   ODDS, WIDTH;     \
	SUBL    WIDTH, BX;       \
	MOVL    CODE, CX;        \
	SUBL    WIDTH, CODE;     \
	CMOVLCC BX, WIDTH;       \
	CMOVLCS CX, CODE;        \
	LEAL    -2017(ODDS), BX; \
	CMOVLCC ODDS, BX

#define DESCEND \
	LEAQ (MODEL)(NODE*2), CX;  \
	LEAL (NODE)(NODE*1), NODE; \
	SBBL $-1, NODE;            \
	ADAPT((CX))

#define ROOT \
	MOVL    $1, NODE; \
	MOVWLZX 2(MODEL), ODDS

#define INNER \
	MOVWLZX (MODEL)(NODE*4), DX;  \
	BIT;                          \
	MOVWLZX 2(MODEL)(NODE*4), CX; \
	CMOVLCC CX, DX;               \
	DESCEND;                      \
	MOVL    DX, ODDS

#define LEAF \
	BIT; \
	DESCEND

// REVERSED gathers a tree's bits at the top of R15, the first one lowest.
#define REVERSED \
	MOVL NODE, BX; \
	ANDL $1, BX;   \
	ORL  BX, R15;  \
	RORL $1, R15

// MATCHED is a step of matchedLiteral, with match in R15 and agree in DX.
#define MATCHED \
	ADDL    R15, R15;             \
	MOVL    R15, R13;             \
	ANDL    DX, R13;              \
	ADDL    DX, R13;              \
	ADDL    NODE, R13;            \
	MOVWLZX (MODEL)(R13*2), ODDS; \
	BIT;                          \
	SBBL    CX, CX;               \
	LEAL    1(CX)(NODE*2), NODE;  \
	XORL    R15, CX;              \
	ANDL    CX, DX;               \
	ADAPT((MODEL)(R13*2))

// ENTER sets the state that follows the one in R13.
#define ENTER(afterLiteral, afterMatch) \
	MOVL    $afterLiteral, BX;          \
	MOVL    $afterMatch, CX;            \
	CMPL    R13, $const_firstMatchState; \
	CMOVLCC CX, BX;                     \
	MOVL    BX, decoder_state(D)

// func manySymbols(d *decoder, origin int64, end, inputEnd int)
TEXT ·manySymbols(SB), NOSPLIT, $0-32
	MOVQ d+0(FP), D
	MOVL (decoder_rc+rangeDecoder_width)(D), WIDTH
	MOVL (decoder_rc+rangeDecoder_code)(D), CODE
	MOVQ (decoder_rc+rangeDecoder_at)(D), INPUT
	MOVQ decoder_at(D), AT
	MOVQ decoder_window(D), WINDOW

next:
	CMPQ AT, end+16(FP)
	JGE  done
	CMPQ INPUT, inputEnd+24(FP)
	JGT  done

	// R13 is the state, R15 the position, NODE their place in a table, and DX the history.
	MOVL decoder_state(D), R13
	MOVQ origin+8(FP), DX
	ADDQ AT, DX
	MOVL DX, R15
	ANDL decoder_positionMask(D), R15
	MOVL R13, NODE
	SHLL $4, NODE
	ADDL R15, NODE
	BOUND((ALL+model_isMatch)(D)(NODE*2))
	JAE  match
	ZERO((ALL+model_isMatch)(D)(NODE*2))

	MOVL    decoder_contextBits(D), CX
	ANDL    decoder_literalPositionMask(D), DX
	SHLL    $8, DX
	MOVB    -1(WINDOW)(AT*1), DX
	SHLL    CX, DX
	SHRL    $8, DX
	IMULQ   $(2*const_literalModelSize), DX
	MOVQ    decoder_literals(D), MODEL
	ADDQ    DX, MODEL
	CMPL    R13, $const_firstMatchState
	JAE     matchedLiteral
	XORL    BX, BX
	SUBL    $3, R13
	CMOVLCS BX, R13
	MOVL    R13, decoder_state(D)
	ROOT
	INNER
	INNER
	INNER
	INNER
	INNER
	INNER
	INNER
	LEAF
	MOVB NODE, (WINDOW)(AT*1)
	INCQ AT
	JMP  next

matchedLiteral:
	LEAL    -3(R13), BX
	LEAL    -6(R13), CX
	CMPL    R13, $10
	CMOVLCC CX, BX
	MOVL    BX, decoder_state(D)

	// The last match was valid. Were it not, the byte would still come from the window.
	MOVL    decoder_distances(D), BX
	NOTQ    BX
	ADDQ    AT, BX
	JGE     4(PC)
	XORL    CX, CX
	ADDQ    (decoder_window+8)(D), BX
	CMOVQLT CX, BX
	MOVBLZX (WINDOW)(BX*1), R15
	MOVL    $0x100, DX
	MOVL    $1, NODE
	MATCHED
	MATCHED
	MATCHED
	MATCHED
	MATCHED
	MATCHED
	MATCHED
	MATCHED
	MOVB NODE, (WINDOW)(AT*1)
	INCQ AT
	JMP  next

match:
	ONE((ALL+model_isMatch)(D)(NODE*2))
	BOUND((ALL+model_isRep)(D)(R13*2))
	JAE  repeat
	ZERO((ALL+model_isRep)(D)(R13*2))
	ENTER(7, 10)
	MOVL (decoder_distances+8)(D), BX
	MOVL (decoder_distances+4)(D), CX
	MOVL decoder_distances(D), DX
	MOVL BX, (decoder_distances+12)(D)
	MOVL CX, (decoder_distances+8)(D)
	MOVL DX, (decoder_distances+4)(D)
	LEAQ (ALL+model_matchLength)(D), MODEL
	MOVL $1, R13

	// R13 says that a distance follows.
length:
	SHLL $4, R15
	BOUND(lengthModel_choice(MODEL))
	JAE  notLow
	ZERO(lengthModel_choice(MODEL))
	LEAQ lengthModel_low(MODEL)(R15*1), MODEL
	MOVL $(2-8), R15

shortLength:
	ROOT

lengthEnd:
	INNER
	INNER
	LEAF
	ADDL  R15, NODE
	TESTL R13, R13
	JZ    copy

	// The length waits in pending.
	MOVQ    NODE, decoder_pending(D)
	MOVL    $5, BX
	CMPL    NODE, BX
	CMOVLCC BX, NODE
	SHLL    $7, NODE
	LEAQ    (ALL+model_slot-2*128)(D)(NODE*1), MODEL
	ROOT
	INNER
	INNER
	INNER
	INNER
	INNER
	LEAF
	SUBL $64, NODE
	MOVL NODE, R13
	CMPL NODE, $4
	JB   haveDistance

	// R13 is high, and CX is bits.
	ANDL $1, R13
	ORL  $2, R13
	MOVL NODE, CX
	SHRL $1, CX
	DECL CX
	XORL R15, R15
	CMPL NODE, $14
	JB   nearDistance
	LEAL -4(CX), DX

evenOdds:
	REFILL
	SHRL    $1, WIDTH
	MOVL    CODE, CX
	SUBL    WIDTH, CODE
	MOVL    CODE, BX
	CMOVLMI CX, CODE
	SARL    $31, BX
	LEAL    1(BX)(R13*2), R13
	DECL    DX
	JNZ     evenOdds
	LEAQ    (ALL+model_align)(D), MODEL
	ROOT
	INNER
	REVERSED
	INNER
	REVERSED
	INNER
	REVERSED
	LEAF
	REVERSED
	ROLL $4, R15
	SHLL $4, R13
	ORL  R15, R13

haveDistance:
	MOVL R13, decoder_distances(D)
	MOVQ decoder_pending(D), NODE

	// NODE is the length, DX the distance, BX where the match comes from, and CX where it ends.
copy:
	MOVL decoder_distances(D), DX
	MOVQ origin+8(FP), BX
	ADDQ AT, BX
	CMPQ DX, BX
	JGE  leave
	CMPQ DX, decoder_dictionary(D)
	JGE  leave
	LEAQ (AT)(NODE*1), CX
	CMPQ CX, end+16(FP)
	JGT  leave
	MOVQ DX, BX
	NOTQ BX
	ADDQ AT, BX
	JLT  wrapped
	CMPQ DX, $15
	JLT  overlapping

wide:
	MOVOU (WINDOW)(BX*1), X0
	MOVOU X0, (WINDOW)(AT*1)
	ADDQ  $16, BX
	ADDQ  $16, AT
	CMPQ  AT, CX
	JLT   wide
	MOVQ  CX, AT
	JMP   next

wrapped:
	ADDQ (decoder_window+8)(D), BX
	JLT  leave
	LEAQ 16(BX)(NODE*1), AX
	CMPQ AX, (decoder_window+8)(D)
	JLE  wide
	JMP  leave

overlapping:
	CMPQ NODE, $24
	JGT  leave

narrow:
	MOVBLZX (WINDOW)(BX*1), AX
	MOVB    AX, (WINDOW)(AT*1)
	INCQ    BX
	INCQ    AT
	CMPQ    AT, CX
	JLT     narrow
	JMP     next

	// The children of the last node, which INNER loads in vain, lie within the decoder.
nearDistance:
	MOVL CX, decoder_distances(D)
	SHLL CX, R13
	MOVL R13, BX
	SUBL NODE, BX
	LEAQ (ALL+model_nearDistance)(D)(BX*2), MODEL
	ROOT

nearBit:
	INNER
	REVERSED
	MOVL decoder_distances(D), CX
	BTL  CX, NODE
	JCC  nearBit
	ROLL CX, R15
	ADDL R15, R13
	JMP  haveDistance

notLow:
	ONE(lengthModel_choice(MODEL))
	BOUND((lengthModel_choice+2)(MODEL))
	JAE  high
	ZERO((lengthModel_choice+2)(MODEL))
	LEAQ lengthModel_mid(MODEL)(R15*1), MODEL
	MOVL $(2+8-8), R15
	JMP  shortLength

high:
	ONE((lengthModel_choice+2)(MODEL))
	ADDQ $lengthModel_high, MODEL
	MOVL $(2+16-256), R15
	ROOT
	INNER
	INNER
	INNER
	INNER
	INNER
	JMP  lengthEnd

repeat:
	ONE((ALL+model_isRep)(D)(R13*2))
	BOUND((ALL+model_isRep0)(D)(R13*2))
	JAE  notRep0
	ZERO((ALL+model_isRep0)(D)(R13*2))
	BOUND((ALL+model_isLongRep0)(D)(NODE*2))
	JAE  longRep0
	ZERO((ALL+model_isLongRep0)(D)(NODE*2))
	ENTER(9, 11)
	MOVL $1, NODE
	JMP  copy

longRep0:
	ONE((ALL+model_isLongRep0)(D)(NODE*2))
	JMP repeatLength

	// DX is the distance that moves to the front.
notRep0:
	ONE((ALL+model_isRep0)(D)(R13*2))
	BOUND((ALL+model_isRep1)(D)(R13*2))
	JAE  notRep1
	ZERO((ALL+model_isRep1)(D)(R13*2))
	MOVL (decoder_distances+4)(D), DX
	JMP  shiftFirst

notRep1:
	ONE((ALL+model_isRep1)(D)(R13*2))
	BOUND((ALL+model_isRep2)(D)(R13*2))
	JAE  rep3
	ZERO((ALL+model_isRep2)(D)(R13*2))
	MOVL (decoder_distances+8)(D), DX
	JMP  shiftSecond

rep3:
	ONE((ALL+model_isRep2)(D)(R13*2))
	MOVL (decoder_distances+12)(D), DX
	MOVL (decoder_distances+8)(D), BX
	MOVL BX, (decoder_distances+12)(D)

shiftSecond:
	MOVL (decoder_distances+4)(D), BX
	MOVL BX, (decoder_distances+8)(D)

shiftFirst:
	MOVL decoder_distances(D), BX
	MOVL BX, (decoder_distances+4)(D)
	MOVL DX, decoder_distances(D)

repeatLength:
	ENTER(8, 11)
	LEAQ (ALL+model_repLength)(D), MODEL
	XORL R13, R13
	JMP  length

done:
	XORL NODE, NODE

leave:
	MOVQ NODE, decoder_pending(D)
	MOVL WIDTH, (decoder_rc+rangeDecoder_width)(D)
	MOVL CODE, (decoder_rc+rangeDecoder_code)(D)
	MOVQ INPUT, (decoder_rc+rangeDecoder_at)(D)
	MOVQ AT, decoder_at(D)
	RET
