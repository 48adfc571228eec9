const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/gi;
// V8 matches 16 repeated \d several times as fast as \d{16}, because it can skip ahead.
const LONG_NUMBER = new RegExp('\\d'.repeat(16));
const MARK = '\0rounded';

/**
 * The path of the first number in valid JSON whose integer part JavaScript would round, such as 9007199254740993. A
 * number that JavaScript itself wrote is never reported, however large.
 */
export function roundedPath(json: string): string | undefined {
  if (!LONG_NUMBER.test(json)) return undefined;
  const marked = json.replaceAll(TOKENS, (token) => (isRounded(token) ? JSON.stringify(MARK) : token));
  return marked === json ? undefined : pathOfMark(JSON.parse(marked))?.replace(/^\./, '').slice(0, 200);
}

/** Whether valid JSON has a decimal with digits that JavaScript would lose, such as 99999999999999.99. */
export function losesDecimals(json: string): boolean {
  return (
    /[\d.]{17}/.test(json) &&
    json.match(TOKENS)!.some((token) => {
      if (!/^-?\d+\.\d+$/.test(token)) return false;
      const [digits, number] = [significant(token), Number(token)];
      // Other languages write a double with more digits than it needs.
      const forms = [number.toExponential(), number.toExponential(Math.min(100, Math.max(0, digits.length - 1)))];
      return !forms.some((form) => significant(form) === digits);
    })
  );
}

function significant(number: string): string {
  return /[1-9](?:\d*[1-9])?/.exec(number.replaceAll(/e.*|\./g, ''))?.[0] ?? '';
}

function isRounded(token: string): boolean {
  const whole = /^(-?\d{16,})(\.\d+)?$/.exec(token)?.[1];
  if (whole === undefined || String(Number(token)) === token) return false;
  return !Number.isFinite(Number(token)) || BigInt(Math.trunc(Number(token))) !== BigInt(whole);
}

function pathOfMark(value: unknown): string | undefined {
  if (typeof value !== 'object' || value === null) return value === MARK ? '' : undefined;
  for (const [property, inner] of Object.entries(value)) {
    const path = pathOfMark(inner);
    if (path !== undefined) return `${Array.isArray(value) ? `[${property}]` : `.${property}`}${path}`;
  }
  return undefined;
}
