package rlock.bench;

import io.netty.bootstrap.Bootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelOutboundHandlerAdapter;
import io.netty.channel.ChannelPromise;
import java.util.concurrent.atomic.LongAdder;
import org.redisson.client.NettyHook;
import org.redisson.client.protocol.CommandsData;

/** Counts the commands that one Redisson client writes, on all of its connections. */
final class CommandCounter implements NettyHook {
  final LongAdder sent = new LongAdder();

  @Override
  public void afterBoostrapInitialization(Bootstrap bootstrap) {}

  @Override
  public void afterChannelInitialization(Channel channel) {
    channel.pipeline().addLast(new ChannelOutboundHandlerAdapter() {
      @Override
      public void write(ChannelHandlerContext context, Object message, ChannelPromise written) {
        sent.add(message instanceof CommandsData batch ? batch.getCommands().size() : 1);
        context.write(message, written);
      }
    });
  }
}
