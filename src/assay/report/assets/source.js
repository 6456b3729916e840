// Where the views get their data. The report fills this in from its own file, and the app from its server.

/**
 * @typedef {import("./address.js").Place} Place
 * @typedef {object} Source
 * @property {boolean} isApp
 * @property {boolean} mayLabel
 * @property {(scope: Place) => Promise<any>} run
 * @property {(scope: Place, series: string) => Promise<any>} trend
 * @property {(scope: Place) => Promise<any>} board
 * @property {(scope: Place, indexes: number[]) => Promise<Map<string, any>>} rows
 * @property {(scope: Place, text: string) => Promise<string[]>} search
 * @property {(scope: Place, id: string) => Promise<any>} detail
 * @property {(evalName: string, id: string) => Promise<any[]>} caseHistory
 * @property {(sha256: string) => string | undefined} attachment
 * @property {(id: string | null) => any} elsewhere Says how to see what this source leaves out of a case, or of all.
 */

export const source = /** @type {Source} */ ({});
