// SPDX-License-Identifier: MIT
#include "shell.h"

#include "base/format.h"
#include "text.h"

void twr_shell_word(FILE *out, const char *word)
{
	/* zsh expands a word that begins with an equals sign. */
	if (*word && *word != '=' && twr_word_is_plain(word)) {
		fputs(word, out);
		return;
	}
	fputc('\'', out);
	while (*word) {
		uint32_t code;
		unsigned int length = twr_text_decode(word, &code);

		/* A newline stays as it is, since a substitution would drop it. */
		if (!length || (twr_text_is_control(code) && code != '\n')) {
			fprintf(out, "'\"$(printf '\\%03o')\"'", (uint8_t)*word);
			length = 1;
		} else if (code == '\'') {
			fputs("'\\''", out);
		} else {
			fwrite(word, 1, length, out);
		}
		word += length;
	}
	fputc('\'', out);
}

void twr_shell_line(FILE *out, char *const *words)
{
	for (; *words; words++) {
		twr_shell_word(out, *words);
		fputc(words[1] ? ' ' : '\n', out);
	}
}
