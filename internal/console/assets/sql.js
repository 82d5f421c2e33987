// @ts-check
// Runs SQL through POST /v1/sql. Values travel as parameters, and names go through quote.

/**
 * Every value is text, so that no number loses a digit.
 * @typedef {string | null} Cell
 * @typedef {Record<string, Cell>} Row
 * @typedef {{name: string, type: string}} Column
 * @typedef {{columns?: Column[], rows?: Cell[][], omitted_rows?: number, notices: string[], tag?: string}} Result
 * @typedef {{message: string, sqlstate?: string, hint?: string, line?: number, column?: number, finished?: Result[]}} Failure
 * @typedef {{parameters?: Cell[], database?: string, schema?: string, timeout?: string, max_rows?: number}} Options
 */

const MAX_ANSWER_MIB = 32;
const ROW_DEPTH = 5; // {"results": [{"rows": [[
const TIMEOUT_SECONDS = 30;

/** Spells a name. @param {...string} parts */
export const quote = (...parts) => parts.map((part) => `"${part.replaceAll('"', '""')}"`).join('.');

/** Returns what was thrown as a failure. @param {unknown} thrown @returns {Failure} */
export const failureOf = (thrown) => (thrown instanceof Error ? thrown : { message: String(thrown) });

/**
 * Runs a script. If any of it fails, it throws a Failure with the results of the statements before that.
 * @param {string} sql @param {Options} options @param {AbortSignal} signal @returns {Promise<Result[]>}
 */
export async function run(sql, options, signal) {
  // The page's own address may hold a password, which fetch refuses.
  const response = await fetch(new URL('v1/sql', location.origin + location.pathname), {
    method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify({ sql, ...options }), signal,
    referrerPolicy: 'same-origin', // or some browsers send Origin: null, which the server refuses
  }).catch((cause) => {
    throw new Error('The server does not answer.', { cause });
  });
  const text = await readBounded(response);
  if (!response.headers.get('Content-Type')?.startsWith('application/json')) {
    throw new Error(`The server answered ${response.status}: ${text.trim().slice(0, 200)}`);
  }
  const answer = JSON.parse(quoteCells(text));
  /** @type {Result[]} */
  const results = answer.results ?? [];
  if (answer.error) throw Object.assign(new Error(), answer.error, { finished: results.filter((result) => result.tag !== undefined) });
  return results;
}

/**
 * Runs the console's own statements, and returns the rows of each by lower-case column name.
 * @param {string} sql @param {Cell[]} parameters @param {AbortSignal} signal @returns {Promise<Row[][]>}
 */
export async function query(sql, parameters, signal) {
  const patience = AbortSignal.timeout((TIMEOUT_SECONDS + 5) * 1000);
  const results = await run(sql, { parameters, timeout: `${TIMEOUT_SECONDS}s` }, AbortSignal.any([signal, patience]));
  return results.map(({ columns = [], rows = [] }) =>
    rows.map((cells) => Object.fromEntries(columns.map((column, i) => [column.name.toLowerCase(), cells[i]]))));
}

/** @param {Response} response */
async function readBounded(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  while (reader) {
    const { done, value } = await reader.read();
    if (done) break;
    text += value;
    if (text.length > MAX_ANSWER_MIB << 20) {
      await reader.cancel();
      throw new Error(`The answer is over ${MAX_ANSWER_MIB} MiB, so it was cut off. Select fewer or shorter values.`);
    }
  }
  return text;
}

/**
 * Turns each cell of an answer that is neither a string nor null into a string of its own
 * JSON. JSON.parse would round long numbers, those inside a VARIANT too.
 * @param {string} json
 */
function quoteCells(json) {
  const pieces = [];
  let depth = 0, copied = 0, cell = -1; // cell is where one starts, while in a row
  for (let i = 0; i < json.length; i++) {
    const c = json[i];
    if (c === '"') {
      for (i++; i < json.length && json[i] !== '"'; i++) if (json[i] === '\\') i++;
    } else if (c === '[' || c === '{') {
      if (++depth === ROW_DEPTH && c === '[') cell = i + 1;
    } else if (c === ',' || c === ']' || c === '}') {
      if (depth === ROW_DEPTH && cell >= 0) {
        const value = json.slice(cell, i).trim();
        if (value && value[0] !== '"' && value !== 'null') {
          pieces.push(json.slice(copied, cell), JSON.stringify(value));
          copied = i;
        }
        cell = c === ',' ? i + 1 : -1;
      }
      if (c !== ',') depth--;
    }
  }
  return pieces.join('') + json.slice(copied);
}
