/** Control characters, and those that break a line or turn the direction of the text around them. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Users' text on one line, with each character that a terminal or a page would obey written as its JSON escape. */
export function plainText(text: string): string {
  return text.replaceAll(UNSAFE, (character) =>
    character < ' '
      ? JSON.stringify(character).slice(1, -1)
      : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Like `plainText`, but it keeps line breaks. JSON keeps its meaning. */
export function plainLines(text: string): string {
  return text.split('\n').map(plainText).join('\n');
}
