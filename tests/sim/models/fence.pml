/* SPDX-License-Identifier: MIT */
/*
 * The fence, in every interleaving. PUTS puts go to one signal, each small or striped, and each as
 * soon as the one before has been seen. Acknowledgements get lost, FAULTS faults strike at any
 * moment, and what dead queue pairs have on the wire lands at any later time, or never.
 *
 * Nothing may land twice where it shows, no signal may precede its data, and all must arrive.
 * Each of these breaks that:
 *
 *   NO_FENCE      the receiver reads the signal while the old queue pairs can still write
 *   NO_READ_BACK  the sender replays all that was not acknowledged
 *   EQUAL_ONLY    it takes a word that a later put has overwritten for unset
 *   BOTH_WORDS    it writes both words again when only one is missing
 */
#define PUTS 3
#define FAULTS 2
#define DATA 4 /* beside the words, 1 and 2 */
#define PART(put, side) (((put) - 1) * 2 + (side))

mtype = { bytes, word, ack };
chan wire[2 * (FAULTS + 1)] = [4 * PUTS] of { mtype, byte, byte }; /* by epoch and side */

/* The receiver */
byte signal[2];
byte landed[PUTS + 1]; /* a bit for each half of the data */
byte seen; /* the last put whose signal was whole */
byte fence; /* queue pairs of earlier epochs are destroyed */

/* The sender */
byte epoch, rung;
byte halves[2 * PUTS], words[2 * PUTS], missing[2 * PUTS]; /* by part; it is in doubt if missing */

/* The two words of one write land in either order, so the order changes with the epoch. */
inline post(part)
{
	if
	:: missing[part] & DATA -> wire[2 * epoch + part % 2] ! bytes, part, halves[part]
	:: else
	fi;
	if
	:: missing[part] & 2 >> epoch % 2 -> wire[2 * epoch + part % 2] ! word, part, 1 - epoch % 2
	:: else
	fi;
	if
	:: missing[part] & 1 << epoch % 2 -> wire[2 * epoch + part % 2] ! word, part, epoch % 2
	:: else
	fi;
	wire[2 * epoch + part % 2] ! ack, part, 0
}

inline add_part(side, mask)
{
	halves[PART(rung, side)] = mask;
	words[PART(rung, side)] = mask;
	missing[PART(rung, side)] = mask | DATA;
	post(PART(rung, side))
}

active [2 * (FAULTS + 1)] proctype queue_pair()
{
	mtype what;
	byte part, detail;

end:	do
	:: atomic {
		wire[_pid] ? what, part, detail;
		if
		:: _pid / 2 < fence
		:: _pid / 2 >= fence && what == bytes ->
			assert(part / 2 + 1 > seen);
			landed[part / 2 + 1] = landed[part / 2 + 1] | detail
		:: _pid / 2 >= fence && what == word ->
			assert(part / 2 + 1 > seen);
			signal[detail] = part / 2 + 1;
			if
			:: signal[0] == signal[1] ->
				seen = signal[0];
				assert(landed[seen] == 3)
			:: else
			fi
		:: _pid / 2 == epoch && what == ack -> missing[part] = 0
		:: _pid / 2 < FAULTS && what == ack /* lost, which the next fault is for */
		fi;
		what = 0;
		part = 0;
		detail = 0
	   }
	od
}

/* As engine/verdict.c. The values rise, so each sets its put apart, and later means greater. */
inline reach_verdict()
{
	i = 2 * PUTS;
	do
	:: i == 0 -> break
	:: else ->
		i--;
#ifdef EQUAL_ONLY
		proof = words[i] & ((read[0] == i / 2 + 1) | (read[1] == i / 2 + 1) << 1);
#else
		proof = words[i] & ((read[0] >= i / 2 + 1) | (read[1] >= i / 2 + 1) << 1);
#endif
		if
		:: covered & 1 << i % 2 -> missing[i] = 0
		:: !(covered & 1 << i % 2) && missing[i] && proof ->
			missing[i] = missing[i] & ~(proof | DATA);
#ifdef BOTH_WORDS
			missing[i] = (missing[i] -> words[i] : 0);
#endif
			covered = covered | 1 << i % 2
		:: else
		fi
	od;
	covered = 0;
	proof = 0
}

#define IN_DOUBT (missing[0] | missing[1] | missing[2] | missing[3] | missing[4] | missing[5])

active proctype sender()
{
	byte read[2];
	byte i, proof, covered;
	bool healing;

	do
	:: atomic {
		!healing && rung < PUTS && seen == rung ->
		rung++;
		if
		:: add_part(0, 3)
		:: add_part(1, 3)
		:: add_part(0, 1); add_part(1, 2)
		fi
	   }
	:: epoch < FAULTS ->
		atomic { epoch++; healing = true };
#ifndef NO_FENCE
		fence = epoch;
#endif
#ifndef NO_READ_BACK
		read[0] = signal[0];
		read[1] = signal[1];
#endif
		d_step { reach_verdict(); read[0] = 0; read[1] = 0 };
		/* The next fault may cut the replay short. */
		atomic {
			do
			:: i < 2 * PUTS && missing[i] -> post(i); i++
			:: i < 2 * PUTS && !missing[i] -> i++
			:: i == 2 * PUTS || epoch < FAULTS -> break
			od;
			i = 0
		}
	:: atomic { healing && !IN_DOUBT -> healing = false }
	:: seen == PUTS && !IN_DOUBT -> break
	od
}
