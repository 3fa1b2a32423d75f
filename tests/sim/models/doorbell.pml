/* SPDX-License-Identifier: MIT */
/*
 * The doorbell's sleep and wake, in every interleaving: twr_put() against twr_eng_turn() and the
 * module's run(). A store stays in its core's buffer until a full barrier, or any later moment.
 *
 * The poller may never sleep on a doorbell that has been rung. Each of these breaks that:
 *
 *   NO_PRODUCER_BARRIER  the flag is read while the doorbell is still in the buffer
 *   NO_POLLER_BARRIER    the doorbell is read while the flag is
 *   NO_SECOND_LOOK       the poller sleeps in the turn that set the flag
 *   LATE_CLEAR           it forgets wakes that came during the turn
 */
#define PUTS 3
#define EMPTY 255

byte doorbell, flag; /* as the other core sees them */
byte doorbell_buffer = EMPTY, flag_buffer = EMPTY;
byte posted;
bool woken, idle; /* both change only under full barriers */

inline drain(buffer, memory)
{
	d_step {
		memory = (buffer == EMPTY -> memory : buffer);
		buffer = EMPTY
	}
}

active proctype buffers()
{
end:	do
	:: atomic { doorbell_buffer != EMPTY -> drain(doorbell_buffer, doorbell) }
	:: atomic { flag_buffer != EMPTY -> drain(flag_buffer, flag) }
	od
}

active proctype producer()
{
	byte rung;
	bool was_woken;

	do
	:: rung < PUTS ->
		rung++;
		doorbell_buffer = rung;
#ifndef NO_PRODUCER_BARRIER
		drain(doorbell_buffer, doorbell);
#endif
		if
		:: flag ->
			drain(doorbell_buffer, doorbell);
			atomic { was_woken = woken; woken = true };
			if
			:: !was_woken -> idle = false
			:: else
			fi
		:: else
		fi
	:: rung > 0 -> break
	od;
	/* It stops here for ever, which is an invalid end, if a wake was lost. */
	posted == rung
}

active proctype poller()
{
	bool asleep;
	byte read;

	do
	::
#ifndef LATE_CLEAR
		if
		:: woken -> drain(flag_buffer, flag); woken = false
		:: else
		fi;
#endif
		read = doorbell;
		if
		:: read != posted ->
			posted = read;
			asleep = false;
			flag_buffer = 0
		:: read == posted && !asleep /* it has not spun for long enough */
		:: read == posted && !asleep ->
			asleep = true;
			flag_buffer = 1;
#ifndef NO_POLLER_BARRIER
			drain(flag_buffer, flag);
#endif
#ifdef NO_SECOND_LOOK
			goto rest
#endif
		:: read == posted && asleep ->
rest:			drain(flag_buffer, flag);
#ifdef LATE_CLEAR
			woken = false;
#endif
			idle = true;
			if
			:: woken -> idle = false
			:: else ->
end:				!idle
			fi
		fi
	od
}
