import { type ArgumentsHost, Catch, type ExceptionFilter, Logger } from '@nestjs/common';
import { type Observable, throwError } from 'rxjs';
import { LockError } from '../../../core/src/index.js';
import { answerTo, logAnswered } from './http-answers.js';

/** A client of `ws`, which has a numeric `readyState`, or of Socket.IO. */
interface Socket {
  readonly readyState?: unknown;
  send(text: string): void;
  emit(event: string, payload: object): void;
}

/** Answers a microservice's sender or a gateway's socket, in the shape that Nest gives an error. */
@Catch(LockError)
class MessageFilter implements ExceptionFilter<LockError> {
  private readonly logger = new Logger('LockExceptionFilter');

  catch(error: LockError, host: ArgumentsHost): Observable<never> | undefined {
    const transport = host.getType();
    if (transport !== 'rpc' && transport !== 'ws') {
      // Another app in this process, with no LockModule. Fastify would send it the error's message.
      this.logger.error(error.message, error.stack);
      throw new Error('Internal server error', { cause: error });
    }
    const answer = { status: 'error', ...answerTo(error) };

    if (transport === 'ws') {
      logAnswered(error, this.logger);
      const context = host.switchToWs();
      // Early versions of Nest 10 have no getPattern.
      const cause = { pattern: context.getPattern?.() };
      emitException(context.getClient<Socket>(), { ...answer, cause });
      return undefined;
    }
    // Any message may have been sent as an event. Then nobody gets the answer, and only the log can
    // say that the handler did not run.
    if (answer.statusCode < 500) this.logger.warn(`A message was not handled: ${error.message}`);
    else logAnswered(error, this.logger);
    return throwError(() => answer);
  }
}

export const messageFilter = new MessageFilter();

function emitException(socket: Socket, data: object): void {
  if (typeof socket.readyState !== 'number') socket.emit('exception', data);
  else socket.send(JSON.stringify({ event: 'exception', data }));
}
